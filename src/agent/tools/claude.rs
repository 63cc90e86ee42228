//! Describes the launch of Claude Code. `claude_events` parses its output.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::claude_settings;
use super::claude_settings::{folder, login_file, mcp_servers, profile, settings, settings_env};
use crate::agent::launch::{IMAGE_MCP_FILE, LaunchBuilder};
use crate::agent::{Access, providers};
use crate::config::NetworkMode;
use crate::error::Problem;

pub const BEDROCK: &str = "CLAUDE_CODE_USE_BEDROCK";
pub const MANTLE: &str = "CLAUDE_CODE_USE_MANTLE";
pub const ANTHROPIC_AWS: &str = "CLAUDE_CODE_USE_ANTHROPIC_AWS";
pub const VERTEX: &str = "CLAUDE_CODE_USE_VERTEX";
pub const FOUNDRY: &str = "CLAUDE_CODE_USE_FOUNDRY";
const TOKEN_VARIABLE: &str = "CLAUDE_CODE_OAUTH_TOKEN";
const BASE_URL_VARIABLE: &str = "ANTHROPIC_BASE_URL";
/// The kinds of key, and their variables. Claude Code takes the first that is set.
const KEYS: [(&str, &str); 2] = [("bearer token", "ANTHROPIC_AUTH_TOKEN"), ("API key", "ANTHROPIC_API_KEY")];

const VARIABLES: &[&str] = &[
    "ANTHROPIC_*",
    TOKEN_VARIABLE,
    "CLAUDE_CODE_USE_*",
    "CLAUDE_CODE_SKIP_*",
    "CLAUDE_CODE_MAX_*",
    "CLAUDE_CODE_DISABLE_*",
    "CLAUDE_CODE_SUBAGENT_MODEL",
    "CLAUDE_CODE_EFFORT_LEVEL",
    "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE",
    "API_TIMEOUT_MS",
    "MAX_THINKING_TOKENS",
    "BASH_DEFAULT_TIMEOUT_MS",
    "BASH_MAX_TIMEOUT_MS",
    "DISABLE_PROMPT_CACHING",
];
const FILE_VARIABLES: [&str; 3] = ["NODE_EXTRA_CA_CERTS", "CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY"];

/// Variables that describe the user's machine, and would be wrong in a container.
const MACHINE_VARIABLES: &[&str] = &["PATH", "HOME", "SHELL", "TMPDIR", "CLAUDE_CODE_TMPDIR", "CLAUDE_CONFIG_DIR"];

/// Settings that fetch credentials with a program of the user's machine.
const LOGIN_SETTINGS: &[&str] = &["apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"];

pub fn prepare(builder: &mut LaunchBuilder) -> Result<Access, Problem> {
    let is_isolated = builder.request.is_isolated;
    let mut user_env = settings_env(&builder.host);
    if is_isolated {
        user_env.retain(|(name, _)| !MACHINE_VARIABLES.contains(&name.as_str()));
    }
    builder.host = builder.host.overlaid(user_env.clone());
    let user_variables: Vec<&str> = user_env.iter().map(|(name, _)| name.as_str()).collect();
    builder.inherit_env(&user_variables);
    builder.inherit_env(VARIABLES);
    for variable in FILE_VARIABLES {
        // Node only warns about a missing certificate, so a missing file must not stop the run.
        let _ = builder.copy_env_file(variable);
    }
    // Claude Code's default of ten retries hides an outage for three minutes. The daemon can pause every slot instead.
    builder.env_default("CLAUDE_CODE_MAX_RETRIES", "4");
    builder.env_default("DISABLE_AUTOUPDATER", "1");
    builder.env_default("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");

    builder.args(["-p", "--output-format", "stream-json", "--verbose", "--dangerously-skip-permissions"]);
    builder.model_flag();
    if let Some(budget) = builder.request.budget_usd {
        // The budget is rounded to four decimal places, but never to zero.
        let rounded = (budget * 1e4).round().max(1.0) / 1e4;
        builder.args(["--max-budget-usd", &rounded.to_string()]);
    }
    prepare_settings(builder);
    builder.browser_args(["--mcp-config", IMAGE_MCP_FILE]);
    // After SIGTERM, Claude Code does not report what the run has cost.
    builder.stop_signal = Signal::SIGINT;

    let mut access = credentials(builder)?;
    access.base_url = builder.host.get(BASE_URL_VARIABLE).map(String::from);
    access.warnings.extend(claude_settings::permission_problems(&builder.host));
    if !is_isolated && builder.host.is_root && !builder.host.has("IS_SANDBOX") {
        access.warn(Problem::new("Claude Code refuses to run unattended as root", "use containers, or another user"));
    }
    Ok(access)
}

/// Gives the agent the user's settings only if `agent.user_config` is on. On the host, it always gets the login ones.
fn prepare_settings(builder: &mut LaunchBuilder) {
    let mut settings = settings(&builder.host);
    if builder.request.is_isolated {
        builder.env_path("CLAUDE_CONFIG_DIR", "claude");
        settings.retain(|key, _| builder.uses_user_config() && key != "env" && !LOGIN_SETTINGS.contains(&key.as_str()));
        if builder.request.config.network_mode() == NetworkMode::Allowlist {
            // Before each fetch it would ask api.anthropic.com, which the allowlist refuses.
            settings.insert("skipWebFetchPreflight".into(), true.into());
        }
        if !settings.is_empty() {
            builder.file("claude/settings.json", Value::Object(settings).to_string());
        }
        if builder.uses_user_config() {
            if let servers @ Value::Object(_) = mcp_servers(&builder.host) {
                builder.file("claude/.claude.json", json!({ "mcpServers": servers }).to_string());
            }
            builder.copy_user_files(
                &folder(&builder.host),
                &["CLAUDE.md", "rules", "agents", "commands", "skills"],
                "claude",
            );
        }
    } else if !builder.uses_user_config() {
        builder.args(["--setting-sources", "project,local"]);
        settings.retain(|key, _| LOGIN_SETTINGS.contains(&key.as_str()));
        if !settings.is_empty() {
            builder.file("login-settings.json", Value::Object(settings).to_string());
            builder.args(["--settings", &builder.state_path("login-settings.json")]);
        }
    }
}

fn add_route(builder: &mut LaunchBuilder) -> Result<(), Problem> {
    let host = &builder.host;
    // The gateway has no client certificate to show.
    let may_swap_keys = !host.has("CLAUDE_CODE_CLIENT_CERT");
    let keys: Vec<&str> = KEYS.iter().filter_map(|(_, name)| host.get(name)).filter(|_| may_swap_keys).collect();
    if let Some(url) = builder.routes.add(&providers::ANTHROPIC, host.get(BASE_URL_VARIABLE), &keys)? {
        builder.env(BASE_URL_VARIABLE, &url);
    }
    if builder.routes.keep_keys_outside() {
        // The key hides this token, so the agent has no use for it.
        builder.remove_env(TOKEN_VARIABLE);
    }
    Ok(())
}

/// Finds the credential that Claude Code will use, by looking in the same order as it does.
fn credentials(builder: &mut LaunchBuilder) -> Result<Access, Problem> {
    if builder.host.is_on(BEDROCK) && !builder.host.is_on(MANTLE) {
        return providers::bedrock(builder);
    }
    for (switch, service) in [(MANTLE, "bedrock-mantle"), (ANTHROPIC_AWS, "aws-external-anthropic")] {
        if builder.host.is_on(switch) {
            providers::allow_urls_in(builder, &["ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "ANTHROPIC_AWS_BASE_URL"]);
            builder.routes.allow(&[&format!("{service}.{}.api.aws", providers::aws_region(&builder.host))]);
            let access = providers::bedrock(builder)?;
            return Ok(Access { credential: format!("AWS ({switch})"), ..access });
        }
    }
    if builder.host.is_on(VERTEX) {
        return providers::vertex(builder);
    }
    if builder.host.is_on(FOUNDRY) {
        builder.inherit_env(&["AZURE_*"]);
        providers::allow_urls_in(builder, &["ANTHROPIC_FOUNDRY_BASE_URL"]);
        let resource = builder.host.get("ANTHROPIC_FOUNDRY_RESOURCE").unwrap_or_default();
        builder.routes.allow(&[&format!("{resource}.services.ai.azure.com"), "login.microsoftonline.com"]);
        return Ok(Access::new("Microsoft Foundry"));
    }
    add_route(builder)?;
    let host = &builder.host;
    let is_isolated = builder.request.is_isolated;
    // On macOS, the login is in the keychain and only the account is in a file.
    let logged_in = login_file(host).is_file() || profile(host)["oauthAccount"].is_object();
    if let Some((kind, name)) = KEYS.into_iter().find(|(_, name)| host.has(name)) {
        let mut access = Access::new(format!("{kind} ({name})"));
        if host.has(TOKEN_VARIABLE) || (logged_in && !is_isolated) {
            let hidden = if host.has(TOKEN_VARIABLE) { format!("token in {TOKEN_VARIABLE}") } else { "login".into() };
            access.warn(Problem::new(
                format!("{name} overrides the subscription {hidden}, so runs are billed at API prices"),
                "unset it to use the subscription",
            ));
        }
        return Ok(access);
    }
    if !is_isolated && settings(host).contains_key("apiKeyHelper") {
        return Ok(Access::new("API key (apiKeyHelper)"));
    }
    if host.has(TOKEN_VARIABLE) {
        return Ok(Access::by_subscription(format!("subscription token ({TOKEN_VARIABLE})")));
    }
    if !is_isolated {
        return Ok(Access::by_subscription("Claude Code's own login"));
    }
    let mut switches = host.matching(&["CLAUDE_CODE_USE_*", "ANTHROPIC_PROFILE"]).map(|(name, _)| name);
    if let Some(name) = switches.find(|name| *name == "ANTHROPIC_PROFILE" || host.is_on(name)) {
        let mut access = Access::new(format!("whatever Claude Code finds with {name}"));
        access.warn(Problem::new(
            format!("ralphd does not know which credentials {name} needs in a container"),
            "add their variables to agent.env, and mount their files with container.mounts",
        ));
        return Ok(access);
    }
    let cause = if logged_in {
        "Claude Code's /login cannot be used in a container: its refresh token works only once, so a copy would log \
         you out"
    } else {
        "no credentials for Claude Code"
    };
    let hint = format!("run `claude setup-token` and export the token as {TOKEN_VARIABLE}, or set ANTHROPIC_API_KEY");
    Err(Problem::new(cause, hint))
}
