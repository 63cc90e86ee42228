//! `ralphd stop`.

use anyhow::Result;
use clap::Args;

use super::{Exit, Global, Project, print_err, print_out};
use crate::control::{self, POLL_INTERVAL};
use crate::queue::lock;

/// Stop the daemon, and return once it has ended
///
/// Running PRDs go back to ready, with their work saved on their branches.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd stop\n  ralphd stop --drain --no-wait")]
pub struct StopArgs {
    /// Let the running PRDs finish first, and start no other
    #[arg(long)]
    drain: bool,
    /// Return at once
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
            "ralphd (pid {pid}) stops once its running PRDs have ended; `ralphd resume` calls that off"
        ));
        if store.controls()?.paused {
            print_err("The queue is paused, so those that need another agent go back to ready");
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
            print_err("The drain was called off, and ralphd goes on");
            return Ok(Exit::Failure);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    print_out(&format!("Stopped ralphd (pid {pid})"));
    Ok(Exit::Success)
}
