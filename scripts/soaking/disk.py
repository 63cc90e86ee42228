"""The disk under a soak's repository, which can run full and lose power."""

import contextlib
import fcntl
import os
import struct
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

IGNORE_CASE_FS = Path(__file__).parents[2] / "tests/support/ignore_case_fs.py"
EXT4_IOC_SHUTDOWN = 0x8004587D
FLUSH_NOTHING = 2


class Disk:
    """An ext4 image, seen at `folder`. With `ignore_case`, it is seen there as a Mac's disk would be."""

    def __init__(self, folder: Path, ignore_case: bool) -> None:
        self.folder = folder
        self.ignore_case = ignore_case
        self.image = folder.with_name("image")
        self.ext4 = folder.with_name("ext4") if ignore_case else folder
        self.ext4.mkdir(exist_ok=True)
        self.image.touch()
        os.truncate(self.image, 512 << 20)
        subprocess.run(["mkfs.ext4", "-q", "-m0", "-i8192", self.image], check=True)
        self.mount()

    def mount(self) -> None:
        subprocess.run(["mount", "-o", "loop", self.image, self.ext4], check=True)
        if self.ignore_case:
            server = subprocess.Popen(
                [IGNORE_CASE_FS, self.ext4, self.folder],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            while not self.folder.is_mount():
                if server.poll() is not None:
                    raise OSError(f"{IGNORE_CASE_FS} did not start")
                time.sleep(0.05)

    def unmount(self) -> None:
        for folder in dict.fromkeys([self.folder, self.ext4]):
            # A killed process holds the disk for a moment longer.
            for _ in range(100):
                unmounted = subprocess.run(
                    ["umount", folder], capture_output=True, check=False
                )
                if unmounted.returncode == 0:
                    break
                time.sleep(0.1)
            unmounted.check_returncode()

    def sync(self) -> None:
        subprocess.run(["sync", "-f", self.ext4], check=True)

    def cut_power(self, kill_processes: Callable[[], None]) -> None:
        """Loses all that has not reached the disk."""
        handle = os.open(self.ext4, os.O_RDONLY)
        fcntl.ioctl(handle, EXT4_IOC_SHUTDOWN, struct.pack("I", FLUSH_NOTHING))
        os.close(handle)
        kill_processes()
        self.unmount()
        self.wait_until_released()
        self.mount()

    def wait_until_released(self) -> None:
        """Another mount namespace can keep the dead file system alive, and `mount` would then use it again."""
        for _ in range(600):
            if not subprocess.check_output(["losetup", "-j", self.image]):
                return
            time.sleep(0.1)
        raise OSError(f"{self.image} is still in use")

    @contextlib.contextmanager
    def full(self) -> Iterator[None]:
        filler = self.ext4 / "filler"
        with filler.open("wb") as file, contextlib.suppress(OSError):
            os.posix_fallocate(file.fileno(), 0, self.image.stat().st_size)
        try:
            yield
        finally:
            filler.unlink()
            # Otherwise a power cut could bring the filler back.
            self.sync()
