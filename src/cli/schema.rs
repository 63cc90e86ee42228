//! `ralphd schema`: the JSON schemas that are also in `config/`.

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::{Exit, print_out};
use crate::config::Config;
use crate::prd;

#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd schema prd > prd.schema.json")]
pub struct SchemaArgs {
    of: Subject,
}

#[derive(Clone, Copy, ValueEnum)]
enum Subject {
    /// A PRD in its native shape
    Prd,
    /// config.toml
    Config,
}

pub fn run(args: &SchemaArgs) -> Result<Exit> {
    let schema = match args.of {
        Subject::Prd => prd::schema(),
        Subject::Config => schemars::schema_for!(Config),
    };
    print_out(&serde_json::to_string_pretty(&schema)?);
    Ok(Exit::Success)
}
