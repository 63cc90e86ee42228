use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use super::*;
use crate::config::Stage;

const ALL: [Tool; 5] = [Tool::Claude, Tool::Codex, Tool::Opencode, Tool::Pi, Tool::Amp];
const KEYS: &str = "ANTHROPIC_API_KEY=key-of-anthropic OPENAI_API_KEY=key-of-openai AMP_API_KEY=key-of-amp";
const CHATGPT: &str = r#"{"tokens":{"access_token":"a1","refresh_token":"r1","account_id":"me"}}"#;

struct Machine {
    home: tempfile::TempDir,
    host: Host,
    config: Config,
}

impl Machine {
    fn new(variables: &str, config: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let variables = variables.replace('~', home.path().to_str().unwrap());
        let pairs = variables.split(' ').filter_map(|pair| pair.split_once('=')).map(|(a, b)| (a.into(), b.into()));
        Self { host: Host::new(pairs, Some(home.path().into())), home, config: toml::from_str(config).unwrap() }
    }

    fn with(self, name: &str, content: &str) -> Self {
        crate::files::write_atomically(&self.home.path().join(name), content.as_bytes()).unwrap();
        self
    }

    fn launch(&self, tool: Tool, model: Option<&str>, is_isolated: bool) -> Launch {
        let Self { config, host, .. } = self;
        let state_dir = Path::new("/state");
        let (program, work_dir) = (&config.agent.program(tool), Path::new("/work \"tree\""));
        launch(&Request { config, host, program, model, is_isolated, budget_usd: Some(1.25), state_dir, work_dir })
            .unwrap()
    }

    fn access(&self, tool: Tool, is_isolated: bool) -> Result<Access, Problem> {
        let preference = AgentPreference { agent: Some(tool), model: None };
        let choice = choose(&self.config, &self.host, Stage::Implement, preference, AgentPreference::default());
        access(&self.config, &self.host, &choice, is_isolated)
    }
}

impl Launch {
    fn variable(&self, name: &str) -> Option<&str> {
        self.env.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    fn file_in(&self, variable: &str) -> String {
        let path = Path::new(self.variable(variable).unwrap()).strip_prefix("/state").unwrap();
        String::from_utf8(self.files.iter().find(|(name, _)| name == path).unwrap().1.clone()).unwrap()
    }

    fn gives(&self, text: &str) -> bool {
        self.env.iter().any(|(_, value)| value.contains(text))
            || self.files.iter().any(|(_, bytes)| String::from_utf8_lossy(bytes).contains(text))
    }
}

#[test]
fn a_container_gets_its_own_agents_key_and_never_in_argv() {
    let machine = Machine::new(&format!("{KEYS} GITHUB_TOKEN=key-of-github MINE=yes"), "agent.env = ['MINE']");
    let models = [None, None, Some("openai/gpt-5"), Some("anthropic/claude-x"), None];
    for ((tool, model), own) in ALL.into_iter().zip(models).zip(["anthropic", "openai", "openai", "anthropic", "amp"]) {
        let launch = machine.launch(tool, model, true);
        for owner in ["anthropic", "openai", "amp", "github"] {
            assert_eq!(launch.gives(&format!("key-of-{owner}")), owner == own, "{tool} and {owner}");
        }
        assert!(!launch.argv.concat().contains("key-of"));
        assert_eq!(launch.variable("MINE"), Some("yes"));
    }
}

#[test]
fn no_login_with_a_single_use_token_goes_into_parallel_containers() {
    let oauth = r#"{"anthropic":{"type":"oauth","refresh":"single-use"}}"#;
    let machine = Machine::new("", "agent.user_config = true")
        .with(".claude/.credentials.json", r#"{"claudeAiOauth":{"refreshToken":"single-use"}}"#)
        .with(".codex/auth.json", &CHATGPT.replace("r1", "single-use"))
        .with(".local/share/opencode/auth.json", oauth)
        .with(".pi/agent/auth.json", oauth);
    for (tool, hint) in ALL.into_iter().zip(["claude setup-token", "--workers 1", "--no-docker", "--no-docker"]) {
        assert!(machine.access(tool, true).unwrap_err().hint.unwrap().contains(hint), "{tool}");
        assert!(machine.access(tool, false).unwrap().subscription, "{tool}");
    }
    let keys = Machine::new(KEYS, "").host.variables().map(|(a, b)| (a.into(), b.into())).collect::<Vec<_>>();
    let machine = Machine { host: machine.host.overlaid(keys), ..machine };
    assert!(ALL.iter().all(|tool| !machine.launch(*tool, None, true).gives("single-use")));
}

#[test]
fn a_refreshed_codex_login_is_saved_only_if_it_is_valid() {
    let machine = Machine::new("", "workers = 1").with(".codex/auth.json", CHATGPT);
    let path = machine.home.path().join(".codex/auth.json");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    let write_back = machine.launch(Tool::Codex, None, true).write_back.unwrap();
    for bad in ["", "{}", &CHATGPT.replace("\"me\"", "\"other\""), &CHATGPT.replace("r1", "")] {
        assert!(write_back.save(bad.as_bytes()).is_err(), "{bad}");
    }
    assert_eq!(fs::read_to_string(&path).unwrap(), CHATGPT);

    let tokens = json!({ "access_token": "a2", "refresh_token": "r2", "account_id": "me" });
    write_back.save(json!({ "tokens": tokens, "OPENAI_API_KEY": "planted" }).to_string().as_bytes()).unwrap();
    assert_eq!(host::read_json(&path), json!({ "tokens": tokens }));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(write_back.save(CHATGPT.replace("r1", "r3").as_bytes()).is_err(), "the user's file has changed");
}

#[test]
fn claudes_settings_give_credentials_and_the_last_default_model() {
    let settings = r#"{"model":"opus","env":{"ANTHROPIC_AUTH_TOKEN":"t","ANTHROPIC_BASE_URL":"https://u:p@gate/x",
        "CLAUDE_CODE_MAX_RETRIES":9,"PATH":"/opt/homebrew/bin"}}"#;
    let machine = Machine::new("ANTHROPIC_API_KEY=", "").with(".claude/settings.json", settings);
    let access = machine.access(Tool::Claude, true).unwrap();
    assert_eq!(access.credential, "bearer token (ANTHROPIC_AUTH_TOKEN)");
    assert_eq!(access.base_url.as_deref(), Some("https://gate/x"));
    let launch = machine.launch(Tool::Claude, None, true);
    assert_eq!(launch.variable("CLAUDE_CODE_MAX_RETRIES"), Some("9"));
    assert_eq!(launch.variable("PATH"), None);
    assert!(launch.argv.join(" ").contains("--max-budget-usd 1.25"));
    let choice =
        choose(&machine.config, &machine.host, Stage::Fix, AgentPreference::default(), AgentPreference::default());
    assert_eq!(choice.model.as_deref(), Some("opus"));
}

#[test]
fn cloud_credential_files_reach_a_container_without_other_profiles() {
    let bedrock = Machine::new("CLAUDE_CODE_USE_BEDROCK=1 AWS_PROFILE=work", "")
        .with(".aws/config", "[profile work]\nsource_profile = base\n[profile prod]\nregion = x\n")
        .with(".aws/credentials", "[prod]\nkey = no\n[base]\nkey = yes\n");
    let launch = bedrock.launch(Tool::Claude, None, true);
    assert_eq!(launch.file_in("AWS_CONFIG_FILE"), "[profile work]\nsource_profile = base\n");
    assert_eq!(launch.file_in("AWS_SHARED_CREDENTIALS_FILE"), "[base]\nkey = yes\n");

    let vertex = Machine::new("CLAUDE_CODE_USE_VERTEX=1 GOOGLE_APPLICATION_CREDENTIALS=~/g.json", "");
    assert!(vertex.access(Tool::Claude, true).unwrap_err().cause.contains("g.json"));
    let launch = vertex.with("g.json", "{}").launch(Tool::Claude, None, true);
    assert_eq!(launch.file_in("GOOGLE_APPLICATION_CREDENTIALS"), "{}");
}

#[test]
fn a_model_goes_only_to_a_tool_that_it_fits() {
    let prefer =
        |agent, model: &'static str| AgentPreference { agent, model: Some(model).filter(|name| !name.is_empty()) };
    let none = prefer(None, "");
    let codex = Some(Tool::Codex);
    let claude = Some(Tool::Claude);
    let aliased = "tool = 'codex'\naliases.opus = 'gpt-big'";
    for (agent, prd, story, expected) in [
        ("model = 'a'", none, none, Some("a")),
        ("model = 'a'\nmodels.fix = 'b'", none, none, Some("b")),
        ("models.fix = 'b'", prefer(None, "c"), none, Some("c")),
        ("", prefer(None, "c"), prefer(None, "d"), Some("d")),
        ("aliases.opus = 'claude-opus-9'", none, prefer(None, "Opus"), Some("claude-opus-9")),
        ("tool = 'codex'\nmodel = 'gpt-5'", none, prefer(None, "sonnet[1m]"), Some("gpt-5")),
        ("tool = 'pi'", none, prefer(None, "anthropic/claude-x"), Some("anthropic/claude-x")),
        ("tool = 'command'", none, prefer(None, "opus"), Some("opus")),
        ("model = 'a'", prefer(None, "b"), prefer(codex, ""), None),
        ("tool = 'codex'\nmodel = 'gpt-5'", prefer(claude, ""), none, None),
        (aliased, none, prefer(None, "opus"), Some("gpt-big")),
        (aliased, none, prefer(claude, "opus"), Some("opus")),
    ] {
        let machine = Machine::new("", &format!("[agent]\n{agent}"));
        let choice = choose(&machine.config, &machine.host, Stage::Fix, prd, story);
        assert_eq!(choice.model.as_deref(), expected, "{agent} {prd:?} {story:?}");
    }
}

#[test]
fn the_command_and_arguments_are_the_configured_tools_alone() {
    let machine = Machine::new(KEYS, "[agent]\ncommand = ['npx', 'cc']\nargs = ['--extra']");
    let claude = machine.launch(Tool::Claude, None, false).argv.join(" ");
    assert!(claude.starts_with("npx cc -p ") && claude.ends_with(" --extra"), "{claude}");
    let codex = machine.launch(Tool::Codex, None, false).argv.join(" ");
    assert!(codex.starts_with("codex exec ") && !codex.contains("--extra"), "{codex}");
    assert!(Machine::new("PATH=~", "").access(Tool::Pi, false).unwrap_err().cause.contains("not on PATH"));
}

#[test]
fn a_url_is_shown_as_written_but_without_its_credentials() {
    for (url, shown) in [
        ("https://Gate.example:443", "https://Gate.example:443"),
        ("http://gate/v1/@team/", "http://gate/v1/@team/"),
        ("https://user:p@ss@gate?key=a@b", "https://gate"),
        ("gate:8080/v1", "gate:8080/v1"),
        ("user:pass@gate/v1", "gate/v1"),
        ("https://user:pa/ss@gate/v1", "https://gate/v1"),
        ("https://user:pa?ss@gate/v1", "https://"),
        ("https:///user:pass@gate", "https://gate"),
    ] {
        assert_eq!(launch::without_credentials(url), shown);
    }
}

#[test]
fn a_value_is_secret_only_if_its_name_and_its_form_say_so() {
    let variables = "A_KEY=secret-number-1 PGPASSWORD=secret-number-2 npm_token=secret-number-3 B_KEY=short \
        SSH_KEY=~/id TOKEN_FILE=/run/no/such/file GIT_CONFIG_KEY_0=safe.directory KEYBOARD=international-layout \
        STRIPE_PUBLISHABLE_KEY=pk_live_123456789";
    let machine = Machine::new(variables, "")
        .with("id", "")
        .with(".claude/settings.json", r#"{"env":{"X_SECRET":"secret-number-4","X":"not-a-secret-at-all"}}"#)
        .with(".claude/.credentials.json", r#"{"claudeAiOauth":{"refreshToken":"secret-number-5"}}"#)
        .with(".npmrc", "registry=https://registry.example\n//r/:_authToken=secret-number-6\n_auth=${FROM_A_VARIABLE}");
    let expected: Vec<String> = (1..=6).map(|n| format!("secret-number-{n}")).collect();
    assert_eq!(secrets(&machine.config, &machine.host), expected);
}

#[test]
fn checks_keep_the_aws_keys_unless_the_model_uses_them() {
    let names =
        |more| credential_names(&Machine::new(&format!("OPENAI_API_KEY=k AWS_ACCESS_KEY_ID=k {more}"), "").host);
    assert_eq!(names(""), ["OPENAI_API_KEY"]);
    assert_eq!(names("CLAUDE_CODE_USE_BEDROCK=1"), ["AWS_ACCESS_KEY_ID", "OPENAI_API_KEY"]);
}

const GATEWAY: &str = "network.mode = 'allowlist'";

#[test]
fn behind_the_gateway_no_cli_gets_a_key_from_any_source() {
    let saved =
        r#"{"anthropic": {"type": "api", "key": "saved-key-of-anthropic"}, "groq": {"type": "api", "key": "gsk1"}}"#;
    let machine = Machine::new(&format!("{KEYS} CLAUDE_CODE_OAUTH_TOKEN=key-of-the-subscription"), GATEWAY)
        .with(".local/share/opencode/auth.json", saved)
        .with(".pi/agent/auth.json", saved)
        .with(".claude/settings.json", r#"{"env": {"ANTHROPIC_AUTH_TOKEN": "key-of-the-settings"}}"#);
    for tool in [Tool::Claude, Tool::Codex, Tool::Opencode, Tool::Pi] {
        let launch = machine.launch(tool, None, true);
        assert!(!launch.gives("key-of") && !launch.gives("gsk1") && launch.gives("ralphd-run-"), "{tool}");
        for route in &launch.routes.gateway {
            assert!(launch.gives(&route.address()) || launch.argv.concat().contains(&route.address()), "{tool}");
        }
        assert!(machine.access(tool, true).unwrap().is_behind_gateway, "{tool}");
    }
}

#[test]
fn a_credential_that_the_gateway_cannot_hold_goes_in_and_its_host_is_allowed() {
    let own_url = r#"OPENCODE_CONFIG_CONTENT={"provider":{"openai":{"options":{"baseURL":"https://own.example"}}}}"#;
    for (tool, variables, host) in [
        (Tool::Claude, "CLAUDE_CODE_OAUTH_TOKEN=the-secret".to_owned(), "api.anthropic.com:443"),
        (
            Tool::Claude,
            "CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=eu-west-1 AWS_BEARER_TOKEN_BEDROCK=the-secret".into(),
            "bedrock-runtime.eu-west-1.amazonaws.com",
        ),
        (Tool::Pi, "ANTHROPIC_OAUTH_TOKEN=sk-ant-oat-the-secret".into(), "api.anthropic.com:443"),
        (Tool::Opencode, format!("OPENAI_API_KEY=the-secret {own_url}"), "api.openai.com:443"),
        (Tool::Amp, "AMP_API_KEY=the-secret".into(), "ampcode.com:443"),
    ] {
        let machine = Machine::new(&variables, GATEWAY);
        let launch = machine.launch(tool, None, true);
        assert!(launch.gives("the-secret") && launch.routes.direct.contains(&host.parse().unwrap()), "{tool}");
        assert!(machine.access(tool, true).unwrap().credential.contains("goes into the container"), "{tool}");
    }
}

#[test]
fn providers_with_unusual_variables_get_their_keys_and_claudes_other_clouds_start() {
    let machine = Machine::new("HF_TOKEN=key-of-hf GH_TOKEN=key-of-github COPILOT_GITHUB_TOKEN=key-of-copilot", "");
    assert!(machine.launch(Tool::Pi, Some("huggingface/m"), true).gives("key-of-hf"));
    let copilot = machine.launch(Tool::Pi, Some("github-copilot/m"), true);
    assert!(copilot.gives("key-of-copilot") && !copilot.gives("key-of-github") && !copilot.gives("key-of-hf"));
    assert!(copilot.gives(r#""defaultProjectTrust":"always""#) && copilot.gives("chrome-devtools"));

    for switch in ["CLAUDE_CODE_USE_MANTLE", "CLAUDE_CODE_USE_ANTHROPIC_AWS"] {
        let machine = Machine::new(&format!("{switch}=1 AWS_ACCESS_KEY_ID=key-of-aws"), "");
        assert!(machine.launch(Tool::Claude, None, true).gives("key-of-aws"), "{switch}");
    }
    for unknown in ["CLAUDE_CODE_USE_NEW_CLOUD=1", "ANTHROPIC_PROFILE=work"] {
        assert_eq!(Machine::new(unknown, "").access(Tool::Claude, true).unwrap().warnings.len(), 1, "{unknown}");
    }
    assert!(Machine::new("CLAUDE_CODE_USE_BEDROCK=0", "").access(Tool::Claude, true).is_err());
}

#[test]
fn codex_on_the_host_trusts_the_worktree() {
    let launch = Machine::new(KEYS, "").launch(Tool::Codex, None, false);
    let setting: toml::Table = launch.argv.iter().find(|word| word.starts_with("projects=")).unwrap().parse().unwrap();
    assert_eq!(setting["projects"]["/work \"tree\""]["trust_level"].as_str(), Some("trusted"));
}
