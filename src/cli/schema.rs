//! `ralphd schema`: the JSON schemas that are also in `config/`.

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::{Exit, print_out};
use crate::config::Config;
use crate::prd;

#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd schema prd > prd.schema.json")]
pub struct SchemaArgs {
    /// The schema to print
    of: SchemaName,
}

#[derive(Clone, Copy, ValueEnum)]
enum SchemaName {
    /// A PRD in ralphd's own JSON format
    Prd,
    /// The config file, .ralph/config.toml
    Config,
}

pub fn run(args: &SchemaArgs) -> Result<Exit> {
    let schema = match args.of {
        SchemaName::Prd => prd::schema(),
        SchemaName::Config => schemars::schema_for!(Config),
    };
    print_out(&serde_json::to_string_pretty(&schema)?);
    Ok(Exit::Success)
}
