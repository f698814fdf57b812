"""The one disk cache of compiled code.

An entry is named by a digest of all that decides its contents. It holds a digest of its own, so a
damaged entry counts as absent and is built again.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import llvmlite.binding as llvm
import platformdirs

from pmprog.writing import atomic

_DIGEST_BYTES = 32


def folder() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir()) / "pmprog"


def processor() -> tuple[str, str, str]:
    """The platform, the processor's name and its features."""
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


@cache
def _generator() -> str:
    """A digest of the code that writes code, and the versions of the libraries that it uses."""
    package = Path(__file__).parents[1]
    files = sorted([*package.glob("native/*.py"), *package.glob("compile/*.py")])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    return repr([digest, llvm.llvm_version_info, *map(version, ("llvmlite", "pytensor", "pymc"))])


def cached(description: str, build: Callable[[], bytes]) -> bytes:
    """What `build` returns, from the disk if it has been built for the same `description`."""
    key = hashlib.sha256(repr([description, processor(), _generator()]).encode())
    path = folder() / key.hexdigest()[:40]

    def digest(content: bytes) -> bytes:
        return hashlib.sha256(key.digest() + content).digest()

    with suppress(OSError):
        entry = path.read_bytes()
        if entry[:_DIGEST_BYTES] == digest(entry[_DIGEST_BYTES:]):
            return entry[_DIGEST_BYTES:]
    content = build()
    with suppress(OSError), atomic(path) as scratch:  # if it cannot be kept, each run compiles
        scratch.write_bytes(digest(content) + content)
    return content
