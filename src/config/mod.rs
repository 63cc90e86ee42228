//! The user's settings: what they are, and how they are read and checked.

mod agents;
mod checks;
mod explain;
pub(crate) mod floor;
mod guard;
pub(crate) mod guidance;
mod hosts;
mod load;
mod message;
mod network;
mod normalize;
mod prices;
mod settings;
mod validate;
mod values;

pub(crate) use agents::{AgentRole, ConfiguredAgent, EscalateConfig, FallbackConfig, Program};
pub(crate) use checks::CheckLevel;
pub(crate) use guard::{GuardConfig, GuardMode};
pub(crate) use hosts::{Destination, HostPattern};
pub(crate) use load::{Overrides, checks_in, load, load_from, never_touch_in, read, slips, user_config_path};
pub use message::MessageTemplate;
pub(crate) use network::{GatewayConfig, NetworkConfig, NetworkMode, ServiceConfig, SetupReach};
pub(crate) use prices::Price;
pub(crate) use settings::*;
pub use settings::{ContainerConfig, Tool};
pub(crate) use validate::{MAX_WORKERS, is_variable_name};
pub(crate) use values::Span;
pub use values::{Mount, Size};
