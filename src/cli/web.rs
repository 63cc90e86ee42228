//! `ralphd web`.

use anyhow::Result;
use clap::Args;

use super::{Exit, Global, Project, print_err, print_out, report};
use crate::control;
use crate::ui::web::Server;

/// Review, approve and reject work in your browser
///
/// It serves a live report with diffs, on this machine only. It prints an address with a secret token. Anyone who has
/// that address can approve work.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd web\n  ralphd web --port 7878 --since 3d")]
pub struct WebArgs {
    /// The port to listen on; 0 means any free port
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// How far back to list finished work: a duration, or a date with an optional time
    #[arg(long, value_name = "WHEN", default_value = "24h")]
    since: String,
}

pub async fn run(global: &Global, args: &WebArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    control::require_owner(&project.layout)?;
    let since = report::parse_since(&args.since, &project.timezone())?;
    let server = Server::bind(project.detail_sources(), since, args.port).await?;
    print_out(&server.url()?);
    print_err("Open that address in a browser. Press Ctrl+C to stop the web server. The daemon keeps running.");
    server.serve().await;
    Ok(Exit::Success)
}
