//! Saves the work that a crash left in the slots.

use anyhow::Result;

use super::Context;
use super::agent::Collector;
use super::workspace::Workspace;
use crate::prd::Prd;
use crate::queue::Entry;
use crate::sandbox::Rescue;
use crate::state::Record;

/// Saves the work of the agent run that `record` still has open. If the PRD is gone or unreadable there are no
/// marks to read, but the commits and the notes are saved all the same.
pub async fn recover(context: &Context, mut record: Record, entry: Option<&Entry>) -> Result<Record> {
    let Some(run) = &record.open_run else { return Ok(record) };
    let prd = entry.and_then(|entry| Prd::read(&context.queue.path(entry)).ok());
    let mut workspace = Workspace::open(context, run.slot, &record.id.slug)?;
    let unsaved = Collector::new(context, &mut workspace, &mut record, prd.as_ref()).save_work().await?;
    if let Some(problem) = unsaved {
        workspace.events().warn(format!("{}. {}", problem.cause, problem.hint.unwrap_or_default()));
    }
    context.store.save(&record)?;
    workspace.release().await?;
    Ok(record)
}

/// Frees a slot that an earlier daemon left. If a record was lost, the slot may still hold an agent's work, and
/// its files are moved aside.
pub async fn rescue_slot(context: &Context, slot: usize, has_lost_record: bool) -> Result<()> {
    let name = format!("slot-{slot}");
    let mut workspace = Workspace::open(context, slot, &name)?;
    if has_lost_record && workspace.sandbox().may_hold_work() {
        let whereabouts = match workspace.sandbox().set_aside(&name).await? {
            Rescue::Saved(folder) => format!("are now in {}", context.layout.show(&folder)),
            Rescue::Lost(reason) => format!("could not be fetched: {reason}"),
        };
        context.events.warn(format!(
            "slot {slot} may contain an agent's work, but the record of its PRD is missing or damaged; its files \
             {whereabouts}"
        ));
    }
    workspace.release().await?;
    // A slot whose index cannot be read must not keep the daemon from starting.
    match workspace.sandbox().distrust_files() {
        Ok(()) => Ok(()),
        Err(_) => workspace.sandbox().wipe().await,
    }
}
