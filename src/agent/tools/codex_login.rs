//! Codex's credentials. A ChatGPT login's refresh token works only once, so only one run at a time may have a copy.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use serde_json::Value;

use crate::agent::host::read_json;
use crate::agent::launch::LaunchBuilder;
use crate::agent::{Access, Host};
use crate::error::Problem;
use crate::files;

pub const KEY_VARIABLE: &str = "CODEX_API_KEY";
/// Where a container's copy of the login is, in the run's state folder.
const LOGIN_COPY: &str = "codex/auth.json";

pub fn folder(host: &Host) -> PathBuf {
    host.path("CODEX_HOME", ".codex")
}

pub fn login_file(host: &Host) -> PathBuf {
    folder(host).join("auth.json")
}

pub fn credentials(builder: &mut LaunchBuilder) -> Result<Access, Problem> {
    let path = login_file(&builder.host);
    let saved = read_json(&path);
    let is_isolated = builder.request.is_isolated;
    let workers = builder.request.config.workers;
    let logged_in = saved["tokens"].is_object();
    if builder.host.has(KEY_VARIABLE) {
        builder.inherit_env(&[KEY_VARIABLE]);
        let mut access = Access::new(format!("API key ({KEY_VARIABLE})"));
        if logged_in && !is_isolated {
            access.warn(Problem::without_hint(format!(
                "{KEY_VARIABLE} overrides the ChatGPT login, so runs are billed at API prices"
            )));
        }
        return Ok(access);
    }
    if logged_in && (!is_isolated || workers == 1) {
        if is_isolated {
            builder.file(LOGIN_COPY, saved.to_string());
            let original_tokens = saved["tokens"].clone();
            builder.write_back =
                Some(WriteBack { from: LOGIN_COPY.into(), to: path.clone(), original_tokens, lock: None });
        }
        return Ok(Access::by_subscription(format!("ChatGPT login ({})", path.display())));
    }
    let saved_key = saved["OPENAI_API_KEY"].as_str().map(|key| (key.to_owned(), path.display().to_string()));
    let key_in_variable = builder.host.get("OPENAI_API_KEY").map(|key| (key.to_owned(), "OPENAI_API_KEY".to_owned()));
    if let Some((key, source)) = saved_key.or(key_in_variable) {
        // `codex exec` reads no other variable.
        builder.env(KEY_VARIABLE, &key);
        let mut access = Access::new(format!("API key ({source})"));
        if logged_in {
            let cause =
                format!("{workers} containers cannot share the ChatGPT login, so runs are billed at API prices");
            access.warn(Problem::without_hint(cause));
        }
        return Ok(access);
    }
    if !is_isolated {
        return Ok(Access::by_subscription("Codex's own login"));
    }
    if !logged_in {
        let hint = format!("set {KEY_VARIABLE}, or run `codex login` and use --workers 1");
        return Err(Problem::new("no credentials for Codex", hint));
    }
    let cause = format!(
        "{workers} containers cannot share Codex's ChatGPT login: its refresh token works only once, so they would \
         log you and each other out"
    );
    Err(Problem::new(cause, format!("use --workers 1 or --no-docker, or set {KEY_VARIABLE}")))
}

/// A login that was copied into a run. If the run refreshes it, the new tokens must go back to the user's file.
pub struct WriteBack {
    /// The run's copy, relative to its state folder.
    pub from: PathBuf,
    to: PathBuf,
    original_tokens: Value,
    lock: Option<File>,
}

impl WriteBack {
    /// Locks the login until this value is dropped. Returns false if another run has the login, or has changed it
    /// since this launch was prepared. That can happen even with one slot: slots can be added while the daemon runs,
    /// and other repositories have daemons of their own.
    pub fn claim(&mut self) -> bool {
        // The lock is on the folder, because saving replaces the file.
        let folder = self.to.parent().and_then(|folder| File::open(folder).ok());
        let attempt = folder.as_ref().map(File::try_lock);
        if matches!(attempt, Some(Err(TryLockError::WouldBlock))) {
            return false;
        }
        self.lock = folder;
        read_json(&self.to)["tokens"] == self.original_tokens
    }

    /// Saves the refreshed tokens from the run's copy in the user's file. The agent can write to that copy, so nothing
    /// else is taken from it.
    pub fn save(&self, bytes: &[u8]) -> io::Result<()> {
        let refused =
            |why| io::Error::new(ErrorKind::InvalidData, format!("{} was not updated: {why}", self.to.display()));
        let returned: Value = serde_json::from_slice(bytes).map_err(|_| refused("the run's copy is not JSON"))?;
        let tokens = &returned["tokens"];
        if *tokens == self.original_tokens {
            return Ok(());
        }
        if tokens["account_id"] != self.original_tokens["account_id"] {
            return Err(refused("the run's copy is for another account"));
        }
        if ["access_token", "refresh_token"].iter().any(|name| tokens[name].as_str().is_none_or(str::is_empty)) {
            return Err(refused("a token is missing from the run's copy"));
        }
        let mut login = read_json(&self.to);
        if login["tokens"] != self.original_tokens {
            return Err(refused("it changed during the run"));
        }
        for name in ["id_token", "access_token", "refresh_token"].into_iter().filter(|name| tokens[name].is_string()) {
            login["tokens"][name] = tokens[name].clone();
        }
        if returned["last_refresh"].is_string() {
            login["last_refresh"] = returned["last_refresh"].clone();
        }
        files::write_durably(&fs::canonicalize(&self.to)?, &serde_json::to_vec_pretty(&login)?)
    }
}
