"""Memory, threads and tasks."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial, update_wrapper
from typing import Any

import filelock  # noqa: F401  # first, so that a fork waits for LOADING before it stops file locks

from pmprog.errors import InputError


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse a job that needs more memory than it can get."""
    if n_bytes < 1e8:
        return
    from pmprog.memory import free_bytes

    if n_bytes > (free := free_bytes()):
        raise InputError(
            f"{what} need {n_bytes / 1e9:,.1f} GB and {free / 1e9:,.1f} GB is free. {remedy}"
        )


def on_fork(**hooks: Callable[[], Any]) -> None:
    """A forked child has only the thread that forked, and must not wait for the others."""
    if os.name == "posix":
        os.register_at_fork(**hooks)


def fork_safe_lock() -> threading.RLock:
    """A lock that a fork waits for, so that the child never finds the guarded work half done."""
    lock = threading.RLock()
    on_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


LOADING = fork_safe_lock()
"""Held while a fit imports or compiles. A child would wait for ever on a half-imported module."""


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_BLAS_LOCK, _BLAS_LIMIT = fork_safe_lock(), ExitStack()
_BLAS_USERS: set[object] = set()


def _lift_blas_limit() -> None:
    _BLAS_USERS.clear()
    _BLAS_LIMIT.close()


on_fork(after_in_child=_lift_blas_limit)


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Idle BLAS threads spin, and would take cores from the chains.

    The limit is the whole process's, so the first to enter sets it and the last to leave lifts it.
    """
    user = object()
    try:
        with _BLAS_LOCK:
            if not _BLAS_USERS:
                _BLAS_LIMIT.enter_context(_pools().limit(limits=1, user_api="blas"))
            _BLAS_USERS.add(user)
        yield
    finally:
        with _BLAS_LOCK:
            _BLAS_USERS.discard(user)
            if not _BLAS_USERS:
                _lift_blas_limit()


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T], cores: int | None) -> list[R]:
    """For work that releases the interpreter lock. By default it uses every core."""
    import joblib

    with ThreadPoolExecutor(cores or joblib.cpu_count()) as pool:
        return list(pool.map(function, items))


def task(function: Callable[..., Any], *args: Any) -> Any:
    """A joblib task that carries its arguments.

    On Dask, joblib would store each argument on one worker, and the job would die with it.
    """
    import joblib

    call = update_wrapper(partial(function, *args), function)
    # The multiprocessing backend's plain pickle cannot carry the hooks of a user's term.
    return joblib.delayed(joblib.wrap_non_picklable_objects(call, keep_wrapper=False))()


def task_runner(n_jobs: int) -> Any:
    """A `joblib.Parallel` on the user's backend, or on threads.

    Where the backend can, it hands over each result as it comes, which saves memory.
    """
    import joblib

    streams = joblib.parallel.get_active_backend(prefer="threads")[0].supports_return_generator
    return joblib.Parallel(n_jobs, prefer="threads", return_as="generator" if streams else "list")


def kept_with_argument[T, R](build: Callable[[T], R]) -> Callable[[T], R]:
    """Remember a function's result on its argument, which need not be hashable."""

    def remembered(owner: T) -> R:
        kept = vars(owner).setdefault("_kept", {})
        if build not in kept:
            kept[build] = build(owner)
        return kept[build]

    return update_wrapper(remembered, build)
