//! Watches the queue's folders, and makes the daemon's own files again after `git clean -x` or `git stash --all`.

use anyhow::Result;

use crate::config::Overrides;
use crate::files;
use crate::job::Context;
use crate::queue::lock::Lock;
use crate::queue::watch::Watcher;
use crate::state::DaemonInfo;

pub(super) struct OwnFiles<'a> {
    lock: &'a Lock,
    watcher: Option<Watcher>,
    /// The inodes of the folders when their watch began. A watch does not pass to a new folder of the same name.
    watched: [Option<u64>; 2],
}

impl<'a> OwnFiles<'a> {
    pub fn watch(context: &Context, lock: &'a Lock) -> Self {
        let mut own_files = Self { lock, watcher: None, watched: [None; 2] };
        own_files.start_watcher(context);
        own_files
    }

    pub fn restore(&mut self, context: &Context, flags: &Overrides) -> Result<()> {
        self.lock.restore()?;
        let store = &context.store;
        store.restore()?;
        let was_deleted = !DaemonInfo::is_saved(store);
        if was_deleted {
            DaemonInfo::save(store, &context.settings().config, flags, context.target.remote.is_some())?;
            // The owner's pause must not end with the file that held it.
            store.change_controls(|controls| controls.paused |= *context.paused.borrow())?;
            context.events.warn(
                ".ralph/state was deleted while ralphd was running, so it was recreated; branches are not affected",
            );
        }
        if was_deleted || inodes(context) != self.watched {
            self.start_watcher(context);
        }
        Ok(())
    }

    fn start_watcher(&mut self, context: &Context) {
        self.watched = inodes(context);
        let watcher = Watcher::start(&[&context.layout.ralph(), &context.store.control_folder()], context.wake.clone());
        if let Err(error) = &watcher {
            context
                .events
                .warn(format!("cannot watch for file changes ({error}); ralphd finds them only when it polls"));
        }
        self.watcher = watcher.ok();
    }
}

fn inodes(context: &Context) -> [Option<u64>; 2] {
    [context.layout.ralph(), context.store.control_folder()].map(|folder| files::inode(&folder))
}
