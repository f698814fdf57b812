"""Files that are whole or absent, and scratch space that does not outlive a killed run."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

type PathLike = str | os.PathLike[str]


@contextmanager
def _owned(scratch: Path) -> Iterator[Path]:
    """Hold the lock beside `scratch`, and then remove both. A `TimeoutError` if another holds it.

    The system frees the lock of a process that dies, however it dies.
    """
    lock = scratch.with_suffix(".lock")
    with FileLock(lock, timeout=0):
        try:
            yield scratch
        finally:
            if scratch.is_dir() and not scratch.is_symlink():
                shutil.rmtree(scratch)
            else:
                scratch.unlink(missing_ok=True)
            with suppress(OSError):  # Windows keeps an open file, and filelock removes it there
                lock.unlink()


def remove_abandoned(folder: Path) -> None:
    """Remove what killed runs left, which may be patient data. A live run keeps its own."""
    for scratch in folder.glob(".pmprog-*.partial"):
        with suppress(OSError), _owned(scratch):
            pass


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """Yield an unused hidden path for a file or a folder, which is removed afterwards."""
    remove_abandoned(folder)
    with _owned(folder / f".pmprog-{uuid.uuid4().hex}.partial") as scratch:
        yield scratch


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once the block has finished."""
    target = Path(path).expanduser().resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with scratch_in(target.parent) as scratch:
        scratch.touch(target.stat().st_mode if target.exists() else 0o666)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
