#!/usr/bin/python3
"""Shows a folder as a disk that ignores letter case but remembers it, as a Mac's disk does.

Usage: ignore_case_fs.py FOLDER MOUNT_POINT. It needs Debian's python3-fusepy, and runs until it is unmounted.
"""

import os
import sys
from typing import Any

from fusepy import FUSE, Operations


def sync(path: str) -> None:
    handle = os.open(path, os.O_RDONLY)
    os.fsync(handle)
    os.close(handle)


class IgnoreCase(Operations):
    use_ns = True

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def stored(self, path: str) -> str:
        """Where `path` is in the folder, in the spelling that it was made with."""
        exact = self.folder + path.rstrip("/")
        if os.path.lexists(exact):
            return exact
        parent, name = os.path.split(path)
        parent = self.stored(parent or "/")
        siblings = os.listdir(parent) if os.path.isdir(parent) else []
        spellings = {sibling.casefold(): sibling for sibling in siblings}
        return os.path.join(parent, spellings.get(name.casefold(), name))

    def getattr(self, path: str | None, handle: int | None = None) -> dict[str, int]:
        status = os.fstat(handle) if path is None else os.lstat(self.stored(path))
        fields = ["mode", "ino", "nlink", "uid", "gid", "size", "blocks"]
        result = {f"st_{field}": getattr(status, f"st_{field}") for field in fields}
        for time in ["atime", "mtime", "ctime"]:
            result[f"st_{time}"] = getattr(status, f"st_{time}_ns")
        return result

    def readdir(self, path: str, _handle: int) -> list[Any]:
        listing: list[Any] = [".", ".."]
        for entry in os.scandir(self.stored(path)):
            listing.append((entry.name, {"st_ino": entry.inode()}, 0))
        return listing

    def statfs(self, _path: str) -> dict[str, int]:
        status = os.statvfs(self.folder)
        return {name: getattr(status, name) for name in dir(status) if name[:2] == "f_"}

    def rename(self, source: str, target: str) -> None:
        replaced = self.stored(target)
        os.rename(self.stored(source), replaced)
        # The new spelling counts, even where the name was there before.
        respelled = os.path.join(os.path.dirname(replaced), os.path.basename(target))
        os.rename(replaced, respelled)

    def create(self, path: str, mode: int) -> int:
        return os.open(self.stored(path), os.O_CREAT | os.O_RDWR, mode)

    def open(self, path: str, flags: int) -> int:
        return os.open(self.stored(path), flags & os.O_ACCMODE)

    def read(self, _path: str, size: int, offset: int, handle: int) -> bytes:
        return os.pread(handle, size, offset)

    def write(self, _path: str, data: bytes, offset: int, handle: int) -> int:
        return os.pwrite(handle, data, offset)

    def truncate(self, path: str, length: int, handle: int | None = None) -> None:
        os.truncate(handle or self.stored(path), length)

    def fsync(self, _path: str, _only_data: int, handle: int) -> None:
        os.fsync(handle)

    def fsyncdir(self, path: str, _only_data: int, _handle: int) -> None:
        sync(self.stored(path))

    def release(self, _path: str, handle: int) -> None:
        os.close(handle)

    def mkdir(self, path: str, mode: int) -> None:
        os.mkdir(self.stored(path), mode)

    def rmdir(self, path: str) -> None:
        os.rmdir(self.stored(path))

    def unlink(self, path: str) -> None:
        os.unlink(self.stored(path))

    def link(self, path: str, existing: str) -> None:
        os.link(self.stored(existing), self.stored(path))

    def symlink(self, path: str, content: str) -> None:
        os.symlink(content, self.stored(path))

    def readlink(self, path: str) -> str:
        return os.readlink(self.stored(path))

    def chmod(self, path: str, mode: int) -> None:
        os.chmod(self.stored(path), mode)

    def chown(self, path: str, user: int, group: int) -> None:
        os.chown(self.stored(path), user, group, follow_symlinks=False)

    def utimens(self, path: str, times: tuple[int, int]) -> None:
        os.utime(self.stored(path), ns=times, follow_symlinks=False)


if __name__ == "__main__":
    # The kernel must cache no name, because it does not know that two spellings are one file.
    no_cache = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0}
    FUSE(
        IgnoreCase(sys.argv[1]),
        sys.argv[2],
        foreground=True,
        nothreads=True,
        use_ino=True,
        hard_remove=True,
        allow_other=True,
        nonempty=True,
        **no_cache,
    )
