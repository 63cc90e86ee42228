//! The user's settings: what they are, and how they are read and checked.

mod checks;
pub(crate) mod floor;
pub(crate) mod guidance;
mod load;
mod message;
mod normalize;
mod settings;
mod validate;
mod values;

pub(crate) use checks::CheckLevel;
pub(crate) use load::{Overrides, checks_in, load, load_from, never_touch_in, read, user_config_path};
pub use message::MessageTemplate;
pub(crate) use settings::*;
pub use settings::{ContainerConfig, Tool};
pub(crate) use validate::{MAX_WORKERS, is_variable_name};
pub(crate) use values::Span;
pub use values::{Mount, Size};
