//! File writes that survive a crash, and safe access to folders that an agent can write to.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use nix::fcntl::OFlag;

use crate::sync::blocking;

/// The name of a file that is still being written starts with this.
pub const TEMPORARY_PREFIX: &str = ".ralphd-tmp";
const LEFT_ASIDE: &str = "left-";

/// Replaces `path` in one step: write, sync, rename. An existing file keeps its mode.
///
/// A sync can be slow, so every synced write here runs in [`blocking`]. Callers need not do that.
pub fn write_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    blocking(|| {
        write_synced_temporary(path, bytes)?.persist(path)?;
        sync_parent(path)
    })
}

/// Replaces `path` in one step without a sync. This is for data that can be computed again.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_temporary(path, bytes)?.persist(path)?;
    Ok(())
}

/// Like [`write_durably`], but fails with `AlreadyExists` instead of replacing a file.
pub fn create_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    blocking(|| {
        write_synced_temporary(path, bytes)?.persist_noclobber(path)?;
        sync_parent(path)
    })
}

/// Like [`write_durably`], but writes only if the file still holds `expected`. Returns whether it wrote.
pub fn replace_if_unchanged(path: &Path, expected: &[u8], bytes: &[u8]) -> io::Result<bool> {
    blocking(|| {
        let file = write_synced_temporary(path, bytes)?;
        if if_exists(fs::read(path))?.as_deref() != Some(expected) {
            return Ok(false);
        }
        file.persist(path)?;
        sync_parent(path)?;
        Ok(true)
    })
}

fn write_synced_temporary(path: &Path, bytes: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let file = write_temporary(path, bytes)?;
    file.as_file().sync_data()?;
    Ok(file)
}

/// Writes a temporary file beside `path`, so that a rename can put it in place.
fn write_temporary(path: &Path, bytes: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let folder = parent(path);
    fs::create_dir_all(folder)?;
    let mode = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file).map(|meta| meta.permissions());
    let mut file = tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .permissions(mode.unwrap_or_else(|| Permissions::from_mode(0o666)))
        .tempfile_in(folder)?;
    file.write_all(bytes)?;
    Ok(file)
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

/// Makes files that are on one disk, and their names, survive a power cut. Links and missing files are skipped.
pub fn sync_files(paths: &[PathBuf]) -> io::Result<()> {
    let folders: BTreeSet<&Path> = paths.iter().map(|path| parent(path)).filter(|folder| folder.is_dir()).collect();
    let Some(last_folder) = folders.last() else { return Ok(()) };
    blocking(|| {
        // For many files, one sync of the whole disk is faster.
        #[cfg(target_os = "linux")]
        if paths.len() > 200 {
            return Ok(nix::unistd::syncfs(File::open(last_folder)?)?);
        }
        let is_file = |path: &&PathBuf| fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_file());
        for path in paths.iter().filter(is_file).map(PathBuf::as_path).chain(folders.iter().copied()) {
            if let Some(file) = if_exists(File::open(path))? {
                nix::unistd::fsync(file)?;
            }
        }
        // On macOS only this slower call also empties the drive's own cache.
        if cfg!(target_os = "macos") { File::open(last_folder)?.sync_all() } else { Ok(()) }
    })
}

/// Renames a file, or fails with `AlreadyExists` if `to` exists.
pub fn rename_no_replace(from: &Path, to: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    use rustix::io::Errno;

    // nix has this call only with glibc.
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // Some disks do not support it.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {}
        other => return Ok(other?),
    }
    // This check leaves a small race. A link followed by an unlink is worse: a crash would leave two names.
    if fs::symlink_metadata(to).is_ok() {
        return Err(ErrorKind::AlreadyExists.into());
    }
    fs::rename(from, to)
}

/// With less free space than this, a disk counts as full.
pub const MIN_FREE_BYTES: u64 = 1 << 20;

const EXT4_OWN_RESERVE: u64 = 16 << 20;

/// The sizes of a disk, in bytes.
pub struct DiskSpace {
    pub total: u64,
    pub free: u64,
}

/// The space on the disk that holds `path`. Some disks do not tell.
pub fn disk_space(path: &Path) -> Option<DiskSpace> {
    let disk = nix::sys::statvfs::statvfs(path).ok().filter(|disk| disk.blocks() > 0)?;
    let bytes = |blocks| u64::try_from(u128::from(blocks) * u128::from(disk.fragment_size())).unwrap_or(u64::MAX);
    let mut free = bytes(disk.blocks_available());
    if nix::unistd::geteuid().is_root() {
        // Root may use the reserved blocks too, apart from those that ext4 keeps for itself.
        free = free.max(bytes(disk.blocks_free()).saturating_sub(EXT4_OWN_RESERVE));
    }
    Some(DiskSpace { total: bytes(disk.blocks()), free })
}

/// Whether the disk that holds `path` has too little room left to work on.
pub fn disk_is_full(path: &Path) -> bool {
    disk_space(path).is_some_and(|disk| disk.free < MIN_FREE_BYTES)
}

/// The inode of `path`. On a disk that ignores letter case, it tells that two names mean one file.
pub fn inode(path: &Path) -> Option<u64> {
    fs::symlink_metadata(path).ok().map(|metadata| metadata.ino())
}

/// Turns "not found" into `None`.
pub fn if_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

/// Removes whatever is at `path`, even if it has read-only folders. It follows no link.
pub fn remove_any(path: &Path) -> io::Result<()> {
    let Some(meta) = if_exists(fs::symlink_metadata(path))? else { return Ok(()) };
    if !meta.is_dir() {
        if_exists(fs::remove_file(path))?;
        return Ok(());
    }
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(path)? {
        remove_any(&entry?.path())?;
    }
    fs::remove_dir(path)
}

/// Makes `path` an empty folder. A folder that exists is emptied and not made again, because an engine that
/// runs in a virtual machine may go on showing containers the old one.
pub fn empty_folder(path: &Path) -> io::Result<()> {
    if !is_real_folder(path) {
        remove_any(path)?;
        return fs::create_dir_all(path);
    }
    // Root gives these folders to a container's user, and has to get them back as if they were new.
    if nix::unistd::geteuid().is_root() {
        std::os::unix::fs::lchown(path, Some(0), None)?;
    }
    fs::set_permissions(path, Permissions::from_mode(0o755))?;
    for entry in fs::read_dir(path)? {
        remove_any(&entry?.path())?;
    }
    Ok(())
}

/// Moves all that is in the folder `from` to the new folder `to`. If that fails, `from` itself is renamed, and a
/// link beside `to` leads to it.
pub fn move_contents(from: &Path, to: &Path) -> io::Result<()> {
    if !is_real_folder(from) {
        return Ok(());
    }
    fs::create_dir_all(to)?;
    let move_each = || -> io::Result<()> {
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            fs::rename(entry.path(), to.join(entry.file_name()))?;
        }
        Ok(())
    };
    move_each().or_else(|_| std::os::unix::fs::symlink(leave_aside(from)?, to.with_added_extension("rest")))
}

/// Gives a folder another name in the same place, and returns it. That needs no rights to the folder, and never
/// crosses disks.
pub fn leave_aside(folder: &Path) -> io::Result<PathBuf> {
    let new_name = folder.with_added_extension(format!("{LEFT_ASIDE}{:08x}", fastrand::u32(..)));
    fs::rename(folder, &new_name)?;
    Ok(new_name)
}

/// Whether `path` has a name from [`leave_aside`].
pub fn is_left_aside(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.to_string_lossy().starts_with(LEFT_ASIDE))
}

/// Whether `path` is a folder with anything in it.
pub fn has_contents(path: &Path) -> bool {
    fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some())
}

/// Every regular file below `folder`. This follows no link, and skips what it cannot read.
pub fn all_files(folder: &Path) -> impl Iterator<Item = (PathBuf, fs::Metadata)> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    entries.filter_map(|entry| Some((entry.path().to_owned(), entry.metadata().ok().filter(fs::Metadata::is_file)?)))
}

/// Reads up to `max` bytes of the regular file `root/relative`. A link anywhere below `root`, a
/// pipe or a device reads as absent.
pub fn read_untrusted(root: &Path, relative: &Path, max: u64) -> Option<Vec<u8>> {
    if !is_plain_below(root, relative) {
        return None;
    }
    let path = root.join(relative);
    if !fs::symlink_metadata(&path).ok()?.is_file() {
        return None;
    }
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
    let file = OpenOptions::new().read(true).custom_flags(flags.bits()).open(path).ok()?;
    // The path may have been replaced since the check above.
    if !file.metadata().ok()?.is_file() {
        return None;
    }
    let mut bytes = Vec::new();
    file.take(max).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// Whether `relative` stays below `root`, and every folder on the way is a real folder and not a link.
pub fn is_plain_below(root: &Path, relative: &Path) -> bool {
    let stays_below = relative.components().all(|part| matches!(part, Component::Normal(_)));
    let mut folders = relative.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    stays_below && folders.all(|folder| is_real_folder(&root.join(folder)))
}

fn is_real_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|meta| meta.is_dir())
}

/// Makes `root/relative` a real folder, replacing links and files that are in the way.
pub fn make_plain_folder(root: &Path, relative: &Path) -> io::Result<()> {
    let mut path = root.to_path_buf();
    for part in relative.components() {
        let Component::Normal(name) = part else { return Err(ErrorKind::InvalidInput.into()) };
        path.push(name);
        if !is_real_folder(&path) {
            remove_any(&path)?;
            fs::create_dir(&path)?;
        }
    }
    Ok(())
}

/// Writes a new file at `root/relative`, never through a link.
pub fn write_untrusted(root: &Path, relative: &Path, bytes: &[u8]) -> io::Result<()> {
    make_plain_folder(root, relative.parent().unwrap_or(Path::new("")))?;
    let path = root.join(relative);
    remove_any(&path)?;
    File::create_new(path)?.write_all(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn links_and_pipes_are_neither_read_nor_written_through() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().join("root");
        let outside = dir.path().join("outside");
        fs::create_dir(&root).unwrap();
        write_durably(&outside.join("secret"), b"theirs").unwrap();
        symlink(&outside, root.join("folder")).unwrap();
        symlink(outside.join("secret"), root.join("file")).unwrap();
        nix::unistd::mkfifo(&root.join("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();

        for name in ["folder/secret", "file", "pipe"].map(Path::new) {
            assert_eq!(read_untrusted(&root, name, 100), None);
            write_untrusted(&root, name, b"ours").unwrap();
            assert_eq!(read_untrusted(&root, name, 100).unwrap(), b"ours");
        }
        assert_eq!(fs::read(outside.join("secret")).unwrap(), b"theirs");
    }

    #[test]
    fn a_rename_never_overwrites() {
        let dir = tempfile::tempdir().unwrap();
        let a = dir.path().join("a");
        let b = dir.path().join("b");
        write_durably(&a, b"a").unwrap();
        write_durably(&b, b"b").unwrap();
        assert_eq!(rename_no_replace(&a, &b).unwrap_err().kind(), ErrorKind::AlreadyExists);
        assert_eq!(fs::read(b).unwrap(), b"b");
    }

    #[test]
    fn a_synced_write_works_on_every_kind_of_thread() {
        use tokio::runtime::Builder;

        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("file");
        let write = move || write_durably(&path, b"a").unwrap();
        write();
        for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
            let write = write.clone();
            builder.build().unwrap().block_on(async move {
                write();
                blocking(&write);
                tokio::task::spawn_blocking(write.clone()).await.unwrap();
                tokio::spawn(async move { write() }).await.unwrap();
            });
        }
    }
}
