//! Puts a project's checkout on a disk of its own, at the same path. This needs root.

use std::path::Path;
use std::process::{Child, Command};

use super::{Project, wait_until};

/// It is unmounted when this is dropped.
pub struct Disk<'a> {
    project: &'a Project,
    server: Option<Child>,
}

impl<'a> Disk<'a> {
    /// A disk in memory, with a size such as `40m`.
    pub fn small(project: &'a Project, size: &str) -> Self {
        Self::mount(project, &format!("mount -t tmpfs -o size={size} tmpfs \"$PWD\""))
    }

    /// An ext4 disk, whose power can be cut.
    pub fn ext4(project: &'a Project) -> Self {
        let disk =
            Self::mount(project, "truncate -s 64M ../image; mkfs.ext4 -q ../image; mount -o loop ../image \"$PWD\"");
        project.sh("rmdir lost+found; sync -f .");
        disk
    }

    pub fn ignoring_case(project: &'a Project) -> Self {
        project.sh("mkdir ../stored; cp -a . ../seed");
        let mut server = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/ignore_case_fs.py"));
        let server = server.arg(project.root.join("stored")).arg(&project.path).spawn().unwrap();
        let disk = Self { project, server: Some(server) };
        wait_until("the disk is mounted", || !project.exists(".git"));
        project.sh("cp -R ../seed/. .; git config core.ignorecase true; git checkout -q -- .");
        disk
    }

    fn mount(project: &'a Project, script: &str) -> Self {
        project.sh(&format!("cp -a . ../seed; {script}"));
        let disk = Self { project, server: None };
        project.sh("cp -a ../seed/. .");
        disk
    }

    /// Ends every process, and leaves on the disk only what had reached it.
    pub fn cut_power(&self) {
        // This is EXT4_IOC_SHUTDOWN, with the flag that flushes nothing.
        self.project.sh(r#"python3 -c 'import fcntl, os; fcntl.ioctl(os.open(".", 0), 0x8004587D, b"\2\0\0\0")'"#);
        self.project.kill_processes();
        self.project.assert_nothing_runs();
        // A killed process holds the disk for a moment longer.
        self.project.repo_at("").sh("until umount repo; do sleep 0.1; done; mount -o loop image repo");
    }

    /// Leaves only this many bytes free, until the file `filler` is removed from the git directory.
    pub fn fill(&self, free: u64) {
        let status = nix::sys::statvfs::statvfs(&self.project.path).unwrap();
        let size = status.blocks_available() * status.fragment_size() - free;
        self.project.write(".git/filler", vec![1; size as usize]);
    }
}

fn unmount(path: &Path) {
    let _ = Command::new("umount").arg("--lazy").arg(path).output();
}

impl Drop for Disk<'_> {
    fn drop(&mut self) {
        self.project.kill_processes();
        if std::thread::panicking() {
            eprintln!("{}", self.project.log());
        }
        unmount(&self.project.path);
        if let Some(server) = &mut self.server {
            let _ = server.kill();
            let _ = server.wait();
        }
    }
}
