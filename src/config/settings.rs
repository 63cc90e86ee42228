//! The settings and their defaults. The doc comments here become the JSON schema.

use std::collections::BTreeMap;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use super::values::{Mount, Size, Span};
use super::{
    EscalateConfig, FallbackConfig, GatewayConfig, GuardConfig, MessageTemplate, NetworkConfig, Price, ServiceConfig,
};
use crate::error::Problem;

pub const DEFAULT_IMAGE: &str = "ralph-worker:latest";

/// Declares a table of settings, each with its default.
macro_rules! settings {
    ($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty = $default:expr,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$meta])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }
    };
}
pub(super) use settings;

settings! {
    /// The settings of ralphd.
    Config {
        /// How many PRDs run at once.
        workers: usize = 2,
        /// The rescan behind file events.
        poll: Span = Span::secs(5),
        /// Where setup, agents and checks run.
        runtime: RuntimeKind = RuntimeKind::Docker,
        /// Variables for setup, agents and checks. A value is taken as it is written.
        env: BTreeMap<String, String> = BTreeMap::new(),
        agent: AgentConfig = AgentConfig::default(),
        container: ContainerConfig = ContainerConfig::default(),
        kubernetes: KubernetesConfig = KubernetesConfig::default(),
        network: NetworkConfig = NetworkConfig::default(),
        gateway: GatewayConfig = GatewayConfig::default(),
        /// The servers that each slot gets, by their host names.
        services: BTreeMap<String, ServiceConfig> = BTreeMap::new(),
        setup: SetupConfig = SetupConfig::default(),
        checks: ChecksConfig = ChecksConfig::default(),
        guard: GuardConfig = GuardConfig::default(),
        merge: MergeConfig = MergeConfig::default(),
        limits: LimitsConfig = LimitsConfig::default(),
        /// What models cost, by their names or the start of them.
        prices: BTreeMap<String, Price> = BTreeMap::new(),
        r#loop: LoopConfig = LoopConfig::default(),
        log: LogConfig = LogConfig::default(),
        /// With this table, even an empty one, the daemon takes in GitHub issues.
        github: Option<GithubConfig> = None,
        notify: NotifyConfig = NotifyConfig::default(),
        /// The model that `--model` named, which beats a story's own.
        #[serde(skip)]
        forced_model: Option<String> = None,
        /// Whether `agent.model` comes from `RALPH_MODEL`.
        #[serde(skip)]
        is_model_from_variable: bool = false,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RuntimeKind {
    Docker,
    Host,
    Kubernetes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[derive(Display, IntoStaticStr, VariantArray, clap::ValueEnum)]
#[strum(serialize_all = "lowercase")]
pub enum Tool {
    Claude,
    Codex,
    Opencode,
    Pi,
    Amp,
    Command,
    Acp,
}

impl Tool {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether the user names the program, so that ralphd can neither find nor install it.
    pub fn needs_command(self) -> bool {
        matches!(self, Self::Command | Self::Acp)
    }
}

// This is not derived, because it also accepts spaces around the name.
impl FromStr for Tool {
    type Err = Problem;

    fn from_str(name: &str) -> Result<Self, Problem> {
        let tool = Self::VARIANTS.iter().copied().find(|tool| tool.name().eq_ignore_ascii_case(name.trim()));
        tool.ok_or_else(|| {
            Problem::new(format!("`{name}` is not an agent"), "use claude, codex, opencode, pi, amp, acp or command")
        })
    }
}

/// What an agent is run for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[derive(Display, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Stage {
    Implement,
    Fix,
    Resolve,
    Review,
    Audit,
    Loop,
    Design,
    Plan,
    Build,
    Prd,
    Convert,
}

impl Stage {
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().expect("the lengths are equal");

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether a run does the job's own work. Such a run spends an iteration, and may finish a story.
    pub fn is_iteration(self) -> bool {
        !matches!(self, Self::Fix | Self::Resolve | Self::Review | Self::Audit | Self::Design)
    }

    /// Whether the result is a file for the user, and not a change to the repository.
    pub fn writes_document(self) -> bool {
        matches!(self, Self::Prd | Self::Convert)
    }
}

settings! {
    /// The coding agent.
    AgentConfig {
        tool: Tool = Tool::Claude,
        /// The default model. A story's own wins, unless `--model` is given.
        model: Option<String> = None,
        /// The argv for the tools `command` and `acp`; for the others, it replaces the program's name.
        command: Vec<String> = Vec::new(),
        /// More arguments for the CLI.
        args: Vec<String> = Vec::new(),
        /// More variable names to pass on to the agent.
        env: Vec<String> = Vec::new(),
        /// The `.env*` files that agents may see and edit, in `.gitignore` syntax.
        env_files: Vec<String> = Vec::new(),
        /// Gives the agent your own CLI settings and MCP servers.
        user_config: bool = false,
        /// A model for each stage.
        models: BTreeMap<Stage, String> = BTreeMap::new(),
        /// Names such as `opus`, and the model that each stands for.
        aliases: BTreeMap<String, String> = BTreeMap::new(),
        /// While a provider is paused, the first of these that is not paused does its work.
        fallback: Vec<FallbackConfig> = Vec::new(),
        /// The agent that takes over a story that stays red.
        escalate: Option<EscalateConfig> = None,
    }
}

settings! {
    /// The containers that steps run in.
    ContainerConfig {
        image: String = DEFAULT_IMAGE.into(),
        /// Memory for one container, with no swap on top.
        memory: Size = Size(5 << 30),
        /// Lowered to what the engine has. With 0 there is no limit.
        cpus: f64 = 5.0,
        shm: Size = Size(2 << 30),
        /// The most processes and threads in one container.
        pids: u32 = 4096,
        /// The engine's network for setup and agents. In the `open` mode, `"host"` stands for `"bridge"`.
        network: String = "host".into(),
        ipc: String = "host".into(),
        mounts: Vec<Mount> = Vec::new(),
        /// Folders shared between slots, such as `"~/.npm"`; `~` is the container's home.
        caches: Vec<String> = Vec::new(),
        /// Mounts the engine's socket, which ends all containment.
        docker_socket: bool = false,
    }
}

settings! {
    /// The pods that steps run in with `runtime = "kubernetes"`. Their memory and CPUs are those of `[container]`.
    KubernetesConfig {
        /// By default, the kubeconfig's current context, else the credentials of the pod that ralphd runs in.
        context: Option<String> = None,
        /// By default, that of the context.
        namespace: Option<String> = None,
        /// An image that the nodes can pull. By default, `container.image`.
        image: Option<String> = None,
        image_pull_secrets: Vec<String> = Vec::new(),
        /// The pods' account. Its token is not given to them.
        service_account: Option<String> = None,
        node_selector: BTreeMap<String, String> = BTreeMap::new(),
        /// As in a pod's spec.
        tolerations: Vec<BTreeMap<String, serde_json::Value>> = Vec::new(),
        runtime_class: Option<String> = None,
        /// How long a slot's pod stays warm without a PRD.
        idle_timeout: Span = Span::secs(600),
        /// How long a pod goes on without hearing from ralphd.
        orphan_timeout: Span = Span::secs(3600),
        /// A pod's `metadata` and `spec`, merged into ralphd's own. Lists merge by name.
        pod_template: BTreeMap<String, serde_json::Value> = BTreeMap::new(),
    }
}

settings! {
    /// What makes a fresh worktree usable.
    SetupConfig {
        #[schemars(extend("x-shell" = true))]
        commands: Vec<SetupCommand> = Vec::new(),
        /// Ignored paths that a slot keeps from one PRD to the next.
        keep: Vec<String> = Vec::new(),
        /// Untracked files to copy in for setup and checks, as paths or globs. Agents do not see them.
        copy: Vec<String> = Vec::new(),
        /// The names of your own variables that setup gets. Their values are treated as secrets.
        env: Vec<String> = Vec::new(),
    }
}

/// A shell command, alone or with the files that decide whether it runs again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "write a setup command as \"npm ci\", or as { run = \"npm ci\", inputs = [\"package-lock.json\"] }"
)]
pub enum SetupCommand {
    Plain(String),
    WithInputs {
        run: String,
        #[serde(default)]
        inputs: Vec<String>,
    },
}

impl SetupCommand {
    pub fn run(&self) -> &str {
        let (Self::Plain(run) | Self::WithInputs { run, .. }) = self;
        run
    }

    pub fn inputs(&self) -> &[String] {
        match self {
            Self::Plain(_) => &[],
            Self::WithInputs { inputs, .. } => inputs,
        }
    }
}

settings! {
    /// The commands that decide what lands.
    ChecksConfig {
        /// Run after each story, and at the gate.
        #[schemars(extend("x-shell" = true))]
        fast: Vec<String> = Vec::new(),
        /// Run after a checkpoint story, and at the gate.
        #[schemars(extend("x-shell" = true))]
        full: Vec<String> = Vec::new(),
        /// Run at every gate, whatever the PRD says.
        #[schemars(extend("x-shell" = true))]
        always: Vec<String> = Vec::new(),
        /// Fresh agents tried on a red gate.
        fix_attempts: u32 = 3,
        /// Reruns of a red check. One that then passes is reported as flaky.
        retries: u32 = 0,
        /// The network for checks, so that no test passes against another slot's server.
        network: String = "bridge".into(),
        /// The names of your own variables that checks get. Their values are treated as secrets.
        env: Vec<String> = Vec::new(),
    }
}

settings! {
    /// Where finished work goes.
    MergeConfig {
        /// By default, the branch that is checked out at start.
        target: Option<String> = None,
        mode: MergeMode = MergeMode::Merge,
        /// The message of the commit that lands. ralphd adds its two trailers.
        message: Option<MessageTemplate> = None,
        /// Agents tried on a conflict.
        resolve_attempts: u32 = 1,
        /// Lets a PRD wait while a running one changes a file that it names.
        avoid_conflicts: bool = true,
        /// Lands on the remote's branch.
        push: bool = false,
        /// By default, the target's upstream remote, else `origin`.
        remote: Option<String> = None,
        /// With "always", a PRD that has passed the gate waits for `ralphd approve`.
        approval: Approval = Approval::Never,
        /// A PRD that changes one of these paths waits for `ralphd approve`. The syntax is that of `.gitignore`.
        approval_paths: Vec<String> = Vec::new(),
        /// Gives red CI, review comments and conflicts of a pull request to an agent, until it is merged or closed.
        follow: bool = false,
        /// Lets a PRD build on the branch of a dependency that waits for approval, or to be merged.
        stack: bool = false,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Approval {
    Never,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MergeMode {
    Merge,
    Squash,
    Pr,
    Branch,
}

settings! {
    /// Bounds on time and money.
    LimitsConfig {
        /// One agent run.
        iteration: Span = Span::secs(3600),
        /// An agent with no output and no change in the worktree.
        idle: Span = Span::secs(900),
        /// One setup or check command.
        step: Span = Span::secs(1800),
        /// An agent that gave its result but has not exited.
        result_grace: Span = Span::secs(30),
        /// The waits between tries of failed setup, or of an overloaded provider.
        retry_delays: Vec<Span> = vec![Span::secs(5), Span::secs(30), Span::secs(120)],
        /// The most that one agent run may add to its branch.
        run_size: Size = Size(2 << 30),
        /// Replaces the computed budget of iterations.
        iterations: Option<u32> = None,
        /// The input and output of one agent run. Only the gateway can enforce it.
        tokens_per_run: Option<u64> = None,
        usd_per_prd: Option<f64> = None,
        usd_per_day: Option<f64> = None,
    }
}

settings! {
    /// How agents are steered.
    LoopConfig {
        /// Paths whose changes are undone, in `.gitignore` syntax.
        never_touch: Vec<String> = Vec::new(),
        /// Standing rules, given to every agent.
        rules: Vec<String> = Vec::new(),
        /// Advice for every agent. `ralphd guidance` sets it.
        guidance: Option<String> = None,
        /// Fresh reviewers for each story's diff.
        review_passes: u32 = 0,
        /// The reviewers' CLI, by default the story's. Their model is `agent.models.review`.
        review_agent: Option<Tool> = None,
        /// Every iteration with this number has to reflect; 0 for none.
        reflect_every: u32 = 0,
        /// What a reflection should look at.
        reflect_instructions: Option<String> = None,
        /// What follows when an agent reports that the work has drifted.
        trajectory_guard: TrajectoryGuard = TrajectoryGuard::Off,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TrajectoryGuard {
    #[default]
    Off,
    WarnOnDrift,
    RequireCorrectivePlan,
}

settings! {
    /// The log and the run files.
    LogConfig {
        /// An IANA zone such as `"America/Los_Angeles"`. By default, local time.
        timezone: Option<String> = None,
        /// The size at which `ralph.log` becomes `ralph.log.1`.
        max_size: Size = Size(50 << 20),
        /// The most that one file under `runs/` may hold.
        run_file_size: Size = Size(20 << 20),
        /// How long the run files of archived PRDs stay.
        keep_runs: Span = Span::secs(30 * 86_400),
    }
}

settings! {
    /// How you are told what happens while you are away.
    NotifyConfig {
        /// What is worth a notification.
        on: Vec<Occasion> =
            vec![Occasion::Landed, Occasion::Failed, Occasion::Blocked, Occasion::Paused, Occasion::Drained],
        /// Desktop notifications and the terminal's bell, as with `--notify`.
        desktop: bool = false,
        /// A URL to post to, or `"$NAME"` for the one in that variable.
        webhook: Option<String> = None,
        /// By default `text` where the host's name has `ntfy` in it, else `json`.
        format: Option<WebhookFormat> = None,
        /// A shell command, run on this machine with the notification as JSON on stdin.
        command: Option<String> = None,
        /// For one notification on one channel.
        timeout: Span = Span::secs(10),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[derive(IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Occasion {
    Landed,
    Failed,
    Blocked,
    Paused,
    Drained,
}

impl Occasion {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WebhookFormat {
    Json,
    Text,
}

settings! {
    /// GitHub issues as a source of PRDs.
    GithubConfig {
        /// Whether the daemon looks by itself. `ralphd issues` uses the rest either way.
        enabled: bool = true,
        /// The label of the issues to work on.
        label: String = "ralph".into(),
        /// `owner/name` or `host/owner/name`. By default, what gh finds among the remotes.
        repo: Option<String> = None,
        /// The time between looks.
        poll: Span = Span::secs(120),
        /// Logins whose issues and comments count as a collaborator's do; `*` is everyone.
        trust: Vec<String> = Vec::new(),
    }
}

impl Config {
    pub fn timezone(&self) -> jiff::tz::TimeZone {
        let named = self.log.timezone.as_deref().and_then(|name| jiff::tz::TimeZone::get(name).ok());
        named.unwrap_or_else(jiff::tz::TimeZone::system)
    }

    /// The settings as `config.toml` would spell them.
    pub fn to_toml(&self) -> Result<String, toml::ser::Error> {
        toml::to_string(self)
    }
}
