"""A data folder whose disk can be filled."""

import os
import resource
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory


class Tmpfs:
    name = "a tmpfs, filled to its last byte"

    def __init__(self, folder):
        self.folder = folder

    def fill(self, pid):
        """Call it again to take what has been freed since."""
        with suppress(OSError), open(self.folder / "filler", "ab", buffering=0) as filler:
            space = os.statvfs(self.folder)
            os.posix_fallocate(filler.fileno(), filler.tell(), space.f_bavail * space.f_frsize)

    def free(self, pid):
        (self.folder / "filler").unlink(missing_ok=True)


class SizeLimit:
    name = "RLIMIT_FSIZE of 0, since no tmpfs could be mounted"

    def __init__(self, folder):
        self.folder = folder
        self._usual = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(self, pid):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, self._usual[1]))

    def free(self, pid):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, self._usual)


@contextmanager
def fillable_disk(megabytes):
    with TemporaryDirectory() as folder:
        mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
        if subprocess.run(mount, capture_output=True).returncode:
            yield SizeLimit(Path(folder))
            return
        try:
            yield Tmpfs(Path(folder))
        finally:
            subprocess.run(["umount", folder], check=True)
