//! The commands that make a job of their own, and the settings that steer agents.

mod documents;
mod input_docs;
mod looping;
mod phases;
mod review;
mod steering;

use crate::support::*;

const PROMISE: &str = "echo '<promise>DONE</promise>'";

/// The slug of the job that ran an agent last.
fn job(p: &Project) -> String {
    p.calls().pop().expect("no agent has run").slug
}

fn stages(p: &Project) -> Vec<String> {
    p.calls().into_iter().map(|call| call.stage).collect()
}

fn start_daemon(p: &Project, args: &[&str]) -> Daemon {
    let daemon = p.start_with(args);
    p.await_log("Started ralphd");
    daemon
}

/// Runs a scenario with no daemon, and again with one that gets the jobs.
fn with_and_without_a_daemon(prepare: impl Fn(&Project), scenario: impl Fn(&Project)) {
    for with_daemon in [false, true] {
        let p = Project::new();
        prepare(&p);
        let daemon = with_daemon.then(|| start_daemon(&p, &[]));
        scenario(&p);
        if let Some(daemon) = daemon {
            assert_eq!(p.log().matches("Started ralphd").count(), 1);
            daemon.stop().exits(143);
        }
    }
}
