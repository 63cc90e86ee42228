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
        /// How many PRDs run at the same time. Each one gets a slot. The most is 256.
        workers: usize = 2,
        /// How often ralphd looks for changes in `.ralph/` that file events have missed.
        poll: Span = Span::secs(5),
        /// Where setup, agents and checks run: in containers, directly on this machine, or in pods. A change needs a
        /// restart.
        runtime: RuntimeKind = RuntimeKind::Docker,
        /// Variables for setup, agents and checks, such as `TZ = "UTC"`. `$NAME` in a value is not expanded. Do not put
        /// secrets here.
        env: BTreeMap<String, String> = BTreeMap::new(),
        agent: AgentConfig = AgentConfig::default(),
        container: ContainerConfig = ContainerConfig::default(),
        kubernetes: KubernetesConfig = KubernetesConfig::default(),
        network: NetworkConfig = NetworkConfig::default(),
        gateway: GatewayConfig = GatewayConfig::default(),
        /// Servers for your tests, such as a database. Each slot gets its own, on `localhost` and under the host name
        /// NAME.
        services: BTreeMap<String, ServiceConfig> = BTreeMap::new(),
        setup: SetupConfig = SetupConfig::default(),
        checks: ChecksConfig = ChecksConfig::default(),
        guard: GuardConfig = GuardConfig::default(),
        merge: MergeConfig = MergeConfig::default(),
        limits: LimitsConfig = LimitsConfig::default(),
        /// What a model costs, in US dollars for a million tokens. NAME is the model's name or the start of it, and the
        /// longest match is used.
        prices: BTreeMap<String, Price> = BTreeMap::new(),
        r#loop: LoopConfig = LoopConfig::default(),
        log: LogConfig = LogConfig::default(),
        /// GitHub issues and pull requests. With this table, even an empty one, the daemon turns issues into PRDs.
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
        /// The agent CLI. `acp` and `command` run the program in `agent.command`.
        tool: Tool = Tool::Claude,
        /// The model, unless a story, a PRD or `agent.models` names another. By default, the agent's CLI chooses.
        model: Option<String> = None,
        /// The program and its arguments for the tools `command` and `acp`. For another tool, it replaces the name of
        /// the program, as in `["npx", "claude"]`.
        command: Vec<String> = Vec::new(),
        /// Arguments to add after ralphd's own. Only `agent.tool` gets them.
        args: Vec<String> = Vec::new(),
        /// The names of more variables to pass to the agent. `"MY_*"` matches a prefix.
        env: Vec<String> = Vec::new(),
        /// Patterns for the `.env*` files that agents may see and edit. An untracked one must also be in `setup.copy`.
        env_files: Vec<String> = Vec::new(),
        /// Gives the agent your own CLI settings, instructions, skills and MCP servers. A container gets copies, so the
        /// programs that they name must be in the image.
        user_config: bool = false,
        /// A model for each stage, such as `plan = "opus"`. The stages are `implement`, `fix`, `resolve`, `review`,
        /// `audit`, `loop`, `design`, `plan`, `build`, `prd` and `convert`.
        models: BTreeMap<Stage, String> = BTreeMap::new(),
        /// Other names for models. For example, `opus = "gpt-5.1-codex-max"` lets Codex run PRDs that were written for
        /// Claude.
        aliases: BTreeMap<String, String> = BTreeMap::new(),
        /// Other agents. While a provider is paused, the first one that is not paused does the work.
        fallback: Vec<FallbackConfig> = Vec::new(),
        /// A stronger agent, for a story that keeps failing.
        escalate: Option<EscalateConfig> = None,
    }
}

settings! {
    /// The containers in which setup, agents and checks run.
    ContainerConfig {
        /// The image. ralphd builds the default one, and pulls any other that is missing.
        image: String = DEFAULT_IMAGE.into(),
        /// The memory limit for one container. It gets no swap.
        memory: Size = Size(5 << 30),
        /// The CPU limit for one container. It is lowered to what the engine has, and 0 means no limit.
        cpus: f64 = 5.0,
        /// The size of `/dev/shm`. It applies only with `ipc = "private"`.
        shm: Size = Size(2 << 30),
        /// The most processes and threads in one container.
        pids: u32 = 4096,
        /// The engine's network for setup and agents. With `network.mode = "open"`, the value `"host"` means
        /// `"bridge"`.
        network: String = "host".into(),
        /// `"host"` shares `/dev/shm` with this machine, and `"private"` does not.
        ipc: String = "host".into(),
        /// Files and folders to mount, as `"HOST:CONTAINER"` or `"HOST:CONTAINER:ro"`. Your `~/.npmrc` is always passed
        /// in.
        mounts: Vec<Mount> = Vec::new(),
        /// Folders that all slots share, such as `"~/.npm"`. Here `~` is the home folder in the container.
        caches: Vec<String> = Vec::new(),
        /// Mounts the engine's socket. This gives agents control of the whole machine.
        docker_socket: bool = false,
    }
}

settings! {
    /// The pods, for `runtime = "kubernetes"`. Of `[container]`, only `image`, `memory`, `cpus` and `shm` apply to
    /// them.
    KubernetesConfig {
        /// The kubeconfig context. By default it is the current one, or the credentials of the pod that ralphd runs in.
        /// A change needs a restart.
        context: Option<String> = None,
        /// The namespace. By default it is that of the context. A change needs a restart.
        namespace: Option<String> = None,
        /// An image that the nodes can pull. By default it is `container.image`, and `RALPH_IMAGE` overrides both.
        image: Option<String> = None,
        /// The names of pull secrets in the namespace.
        image_pull_secrets: Vec<String> = Vec::new(),
        /// The service account of the pods. They do not get its token.
        service_account: Option<String> = None,
        /// The `nodeSelector` of the pod's spec.
        node_selector: BTreeMap<String, String> = BTreeMap::new(),
        /// The `tolerations` of the pod's spec.
        tolerations: Vec<BTreeMap<String, serde_json::Value>> = Vec::new(),
        /// The `runtimeClassName` of the pod's spec.
        runtime_class: Option<String> = None,
        /// How long a pod without a PRD is kept for the next one. It is deleted sooner if another slot needs the room.
        idle_timeout: Span = Span::secs(600),
        /// How long a pod keeps running after it has lost contact with ralphd.
        orphan_timeout: Span = Span::secs(3600),
        /// A pod's `metadata` and `spec`, to merge into ralphd's own. Tables are merged by key, and lists by `name`.
        pod_template: BTreeMap<String, serde_json::Value> = BTreeMap::new(),
    }
}

settings! {
    /// What makes a fresh checkout ready for agents and checks.
    SetupConfig {
        /// Shell commands. One like `"npm run build"` runs for each PRD, and again after an earlier command has run.
        /// One like `{ run = "npm ci", inputs = ["package-lock.json"] }` runs only when those files, the command, `[env]` or the image
        /// have changed, as long as `setup.keep` keeps its results.
        #[schemars(extend("x-shell" = true))]
        commands: Vec<SetupCommand> = Vec::new(),
        /// Patterns for the untracked paths that a slot keeps from one PRD to the next, such as `node_modules`. In
        /// subfolders, a path is kept only if git ignores it, or if setup or a check has created it.
        keep: Vec<String> = Vec::new(),
        /// Untracked files of your checkout that setup and checks need, as paths or globs. Agents do not see them.
        copy: Vec<String> = Vec::new(),
        /// The names of your own variables to pass to setup. `"NAME_*"` matches a prefix. Values of 12 or more
        /// characters are treated as secrets.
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
    /// The shell commands that must pass before work lands.
    ChecksConfig {
        /// These run after each story, and at the gate.
        #[schemars(extend("x-shell" = true))]
        fast: Vec<String> = Vec::new(),
        /// These run at the gate, and after a story with `e2eCheckpoint`.
        #[schemars(extend("x-shell" = true))]
        full: Vec<String> = Vec::new(),
        /// These run at every gate, even if the PRD has its own `qualityChecks`.
        #[schemars(extend("x-shell" = true))]
        always: Vec<String> = Vec::new(),
        /// How many agents may try to fix a branch that fails at the gate.
        fix_attempts: u32 = 3,
        /// How often a failed check is run again before an agent is asked to fix it. `ralphd init` writes 2.
        retries: u32 = 0,
        /// The engine's network for checks. The default keeps a test from using the server of another slot. If the slot
        /// has its own network, checks join that, unless this is `"none"`.
        network: String = "bridge".into(),
        /// The names of your own variables to pass to checks, as with `setup.env`.
        env: Vec<String> = Vec::new(),
    }
}

settings! {
    /// Where finished work goes.
    MergeConfig {
        /// The branch that work lands on. By default it is the one that is checked out when ralphd starts. A change
        /// needs a restart.
        target: Option<String> = None,
        /// Land a merge commit, land one squashed commit, open a pull request, or only leave the branch. A change needs
        /// a restart.
        mode: MergeMode = MergeMode::Merge,
        /// A template for the message of the landing commit, with the tags `{{ TYPE }}`, `{{ NAME }}`, `{{ DESCRIPTION
        /// }}` and `{{ STORIES }}`.
        message: Option<MessageTemplate> = None,
        /// How many agents may try to resolve a merge conflict. With 0, the PRD becomes `~conflict` at once.
        resolve_attempts: u32 = 1,
        /// Makes a PRD wait while a running one changes a file that it names. With `false`, PRDs start strictly in the
        /// order of their names.
        avoid_conflicts: bool = true,
        /// Lands work on the remote's branch, by pushing it. A change needs a restart.
        push: bool = false,
        /// The remote. By default it is the target's upstream remote, or else `origin`. A change needs a restart.
        remote: Option<String> = None,
        /// With `"always"`, each PRD that has passed the gate waits for `ralphd approve`.
        approval: Approval = Approval::Never,
        /// Patterns. A PRD that changes a matching path waits for `ralphd approve`.
        approval_paths: Vec<String> = Vec::new(),
        /// Lets agents fix failed CI, review comments and conflicts on a pull request, until it is merged or closed.
        follow: bool = false,
        /// Lets a PRD start on the branch of a dependency that still waits for approval or for its merge.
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
    /// Limits on time, size and money. Time during which the machine sleeps does not count.
    LimitsConfig {
        /// The time limit for one agent run. A run that reaches it fails, and its commits are kept.
        iteration: Span = Span::secs(3600),
        /// How long an agent may go without any output or change to a file. Then its run fails.
        idle: Span = Span::secs(900),
        /// The time limit for one setup command, check or call of git. git always gets at least 20 seconds.
        step: Span = Span::secs(1800),
        /// How long an agent may keep running after it has given its result. Its work counts in any case.
        result_grace: Span = Span::secs(30),
        /// The waits before each retry of a failed setup or an overloaded provider.
        retry_delays: Vec<Span> = vec![Span::secs(5), Span::secs(30), Span::secs(120)],
        /// How much one agent run may add to its branch. A sparse file counts with its full size.
        run_size: Size = Size(2 << 30),
        /// The most iterations for one PRD. By default it is the number of open stories plus a third, and at least two more than there are open stories.
        iterations: Option<u32> = None,
        /// The most tokens for one agent run: input, cached input and output. It has an effect only with the gateway.
        tokens_per_run: Option<u64> = None,
        /// A PRD fails when it has cost this many US dollars since its last retry. By default there is no limit.
        usd_per_prd: Option<f64> = None,
        /// After this many US dollars, no agent starts until midnight in `log.timezone`. By default there is no limit.
        usd_per_day: Option<f64> = None,
    }
}

settings! {
    /// Instructions and reviews for agents.
    LoopConfig {
        /// Patterns for paths that agents must not change. ralphd undoes such changes after each run.
        never_touch: Vec<String> = Vec::new(),
        /// Permanent rules for every agent.
        rules: Vec<String> = Vec::new(),
        /// Temporary advice for every agent. `ralphd guidance` sets it.
        guidance: Option<String> = None,
        /// How many fresh agents review each story's change, one after the other.
        review_passes: u32 = 0,
        /// The reviewers' CLI. By default it is the story's own. Their model is `agent.models.review`, which also
        /// overrides `--model`.
        review_agent: Option<Tool> = None,
        /// With 3, every third iteration must first review the progress and write a plan. 0 turns this off.
        reflect_every: u32 = 0,
        /// What the agent should look at in that review.
        reflect_instructions: Option<String> = None,
        /// What happens when an agent reports that the work has drifted from the PRD: nothing, a warning, or no story
        /// can pass until an agent has written a plan to correct it.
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
        /// An IANA time zone, such as `"America/Los_Angeles"`. By default it is local time. A change needs a restart.
        timezone: Option<String> = None,
        /// The size at which `ralph.log` is renamed to `ralph.log.1`. A change needs a restart.
        max_size: Size = Size(50 << 20),
        /// The size limit for one file in `.ralph/runs/`.
        run_file_size: Size = Size(20 << 20),
        /// How long the run files of a PRD are kept after it has left the queue.
        keep_runs: Span = Span::secs(30 * 86_400),
    }
}

settings! {
    /// Notifications.
    NotifyConfig {
        /// The events that send a notification.
        on: Vec<Occasion> =
            vec![Occasion::Landed, Occasion::Failed, Occasion::Blocked, Occasion::Paused, Occasion::Drained],
        /// Shows desktop notifications and rings the terminal's bell, as `--notify` does.
        desktop: bool = false,
        /// A URL to post to. `"$NAME"` reads the URL from that variable.
        webhook: Option<String> = None,
        /// What the webhook gets. By default it is `text` if the host name contains `ntfy`, and otherwise `json`.
        format: Option<WebhookFormat> = None,
        /// A shell command. It runs in your checkout, outside any container, and gets the notification as JSON on
        /// stdin.
        command: Option<String> = None,
        /// The time limit for sending one notification on one channel.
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
    /// GitHub issues and pull requests.
    GithubConfig {
        /// Whether the daemon looks for issues. `ralphd issues` and pull requests use the other keys in any case.
        enabled: bool = true,
        /// The label of the issues to work on.
        label: String = "ralph".into(),
        /// The repository, as `owner/name` or `host/owner/name`. By default, pull requests go to the repository that
        /// is pushed to, and issues come from the one that gh chooses. In a fork, gh prefers `upstream`.
        repo: Option<String> = None,
        /// How often ralphd looks at issues and open pull requests.
        poll: Span = Span::secs(120),
        /// Logins whose issues and comments count like those of a collaborator. `"*"` means everyone.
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
