//! Finds out whether a green branch has made the tests weaker: it reads the change, and runs the target's own tests.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::config::{CheckLevel, GuardMode};
use crate::events::EventKind;
use crate::git::Oid;
use crate::guard::{self, Finding, Kind, Reading};
use crate::job::exit::StepResult;
use crate::job::workspace::{CachePolicy, CommandResult, Workspace};
use crate::job::{Context, Job};
use crate::sandbox::CheckoutSpec;
use crate::state::{Approver, GuardState, TestTrial};
use crate::text;

impl Job {
    /// Puts the findings on `commit`, which is `head` merged with `base`, in the record. Returns whether it may land.
    pub(super) async fn examine(
        &mut self,
        base: Oid,
        commit: Oid,
        head: Oid,
        cancel: &CancellationToken,
    ) -> StepResult<bool> {
        let mode = self.config.guard_mode();
        if mode == GuardMode::Off {
            self.record.guard = None;
            return Ok(true);
        }
        let context = self.context.clone();
        let checks = self.checks(CheckLevel::Gate);
        let reading = guard::read(&context.repo, base, commit, &self.config.guard, &checks)?;
        let change = digest_of_change(&context, base, head)?;
        let earlier = self.record.guard.clone().filter(|state| state.change == change);
        let mut state = earlier.unwrap_or_else(|| GuardState::new(change, head));

        let plan =
            text::digest([format!("{:?}", (base, &checks, &reading.changed_tests, self.config.guard.prove_tests))]);
        // A retry runs the tests again, since they may have failed by chance.
        let is_being_settled = state.approver.is_some() || self.record.attempt.guard.questions > 0;
        let trial = match state.trial.take().filter(|trial| is_being_settled && trial.plan == plan) {
            Some(trial) => trial,
            None => {
                let runner = MixedRun {
                    context: &context,
                    workspace: &mut self.workspace,
                    checks: &checks,
                    cancel,
                    base,
                    commit,
                };
                TestTrial { plan, ..runner.try_tests(&reading).await? }
            }
        };
        let judged: Vec<_> = state.stops().map(Finding::key).collect();
        state.findings = [trial.findings.clone(), reading.findings].concat();
        for finding in &mut state.findings {
            finding.detail = context.secrets.redact(&finding.detail).into_owned();
        }
        state.findings.sort_by_key(|finding| finding.level);
        // New settings or a newer target can bring a finding that nobody has seen.
        if state.stops().any(|finding| !judged.contains(&finding.key())) {
            state.approver = None;
        }
        if state.needs_approval() && self.has_accepted(&state, head, base)? {
            state.approver = Some(Approver::Owner);
        }
        state.head = head;
        state.trial = Some(trial);
        let may_land = mode == GuardMode::Note || !state.needs_approval();
        self.record.guard = (!state.findings.is_empty()).then_some(state);
        Ok(may_land)
    }
}

/// Stays the same while the target moves, and changes with any file of the branch.
fn digest_of_change(context: &Context, base: Oid, head: Oid) -> Result<String> {
    let repo = &context.repo;
    let paths = repo.changed_paths(repo.merge_base(base, head)?.unwrap_or(base), head)?;
    let entries = repo.entries(head, &paths)?;
    Ok(text::digest(paths.iter().zip(entries).map(|(path, entry)| format!("{path:?} {entry:?}"))))
}

#[derive(Clone, Copy)]
enum Mix {
    /// These should pass.
    OldTestsOnNewCode,
    /// These should fail, so a failure is not run again.
    NewTestsOnOldCode,
}

/// Runs the checks on trees that mix the code of one side with the tests of the other.
struct MixedRun<'a> {
    context: &'a Context,
    workspace: &'a mut Workspace,
    checks: &'a [String],
    cancel: &'a CancellationToken,
    base: Oid,
    commit: Oid,
}

impl MixedRun<'_> {
    async fn try_tests(mut self, reading: &Reading) -> StepResult<TestTrial> {
        let mut trial = TestTrial::default();
        if self.checks.is_empty() {
            return Ok(trial);
        }
        let target = &self.context.target.name;
        if !reading.changed_tests.is_empty() {
            self.announce(format!(
                "The branch changes tests or checks; running the versions from {target} on the new code"
            ));
            if let Some(failed) = self.run(reading, Mix::OldTestsOnNewCode).await? {
                trial.findings.push(reading.changed_behaviour(target, &failed.headline(), &failed.output));
                trial.output = failed.output;
            }
        }
        if let Some(first) = reading.new_tests.first().filter(|_| self.workspace.config().guard.prove_tests) {
            self.announce(format!("Running the new tests on the code of {target}, where they should fail"));
            if self.run(reading, Mix::NewTestsOnOldCode).await?.is_none() {
                let detail = "the new tests also pass on the old code, so they do not test the change";
                trial.findings.push(Finding::new(Kind::TestsProveNothing, first, 1, detail));
            }
        }
        Ok(trial)
    }

    fn announce(&self, text: String) {
        self.workspace.events().emit(EventKind::MixingTests { text });
    }

    async fn run(&mut self, reading: &Reading, mix: Mix) -> StepResult<Option<CommandResult>> {
        let (code, tests) = match mix {
            Mix::OldTestsOnNewCode => (self.commit, self.base),
            Mix::NewTestsOnOldCode => (self.base, self.commit),
        };
        let Context { repo, identity, target, check_cache, .. } = self.context;
        let tree = reading.test_paths.mix(repo, code, tests)?;
        let mixed = repo.commit(identity, tree, &[code], "The code of one commit with the tests of another")?;
        if self.workspace.has_passed(mixed, self.checks, check_cache)? {
            return Ok(None);
        }
        let checkout = CheckoutSpec::detached(mixed, &target.name, self.base);
        let (workspace, checks, cancel) = (&mut *self.workspace, self.checks, self.cancel);
        let failed = match mix {
            Mix::OldTestsOnNewCode => {
                workspace.run_checks(&checkout, checks, check_cache, CachePolicy::RunAll, cancel).await?
            }
            Mix::NewTestsOnOldCode => workspace.run_checks_once(&checkout, checks, check_cache, cancel).await?,
        };
        // These are about a tree that does not land.
        self.workspace.take_findings();
        Ok(failed.map(|check| check.result))
    }
}
