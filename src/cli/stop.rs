//! `ralphd stop`.

use anyhow::Result;
use clap::Args;

use super::{Exit, Global, Project, print_err, print_out};
use crate::control::{self, POLL_INTERVAL};
use crate::queue::lock;

/// Stop the daemon, and wait until it has exited
///
/// Running PRDs go back to ready, with their work saved on their branches.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd stop\n  ralphd stop --drain --no-wait")]
pub struct StopArgs {
    /// Let the running PRDs finish first, and start no new ones
    #[arg(long)]
    drain: bool,
    /// Do not wait for the daemon to exit
    #[arg(long)]
    no_wait: bool,
}

pub async fn run(global: &Global, args: &StopArgs) -> Result<Exit> {
    let Project { layout, store, .. } = Project::open(global)?;
    let Some(pid) = control::stop(&layout, args.drain)? else {
        print_out("ralphd is not running here");
        return Ok(Exit::Success);
    };
    if args.drain {
        print_err(&format!(
            "ralphd (pid {pid}) will stop when its running PRDs have finished; to cancel this, run `ralphd resume`"
        ));
        if store.controls()?.paused {
            print_err("The queue is paused, so PRDs that need another agent run go back to ready");
        }
    } else if args.no_wait {
        print_err(&format!("ralphd (pid {pid}) is stopping"));
    }
    if args.no_wait {
        return Ok(Exit::Success);
    }
    while lock::holder(&layout) == Some(pid) {
        // The lock is read again, because a new daemon clears `drain` when it starts.
        if args.drain && !store.controls()?.drain && lock::holder(&layout) == Some(pid) {
            print_err("The stop was cancelled, and ralphd keeps running");
            return Ok(Exit::Failure);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    print_out(&format!("Stopped ralphd (pid {pid})"));
    Ok(Exit::Success)
}
