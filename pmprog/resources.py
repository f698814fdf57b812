"""Memory, threads and tasks."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache, partial, update_wrapper
from typing import Any

from pmprog.errors import InputError


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse a job that needs more memory than the machine has free."""
    if n_bytes < 1e8:
        return
    import psutil

    if n_bytes > (free := psutil.virtual_memory().available):
        raise InputError(
            f"{what} need {n_bytes / 1e9:,.1f} GB and {free / 1e9:,.1f} GB is free. {remedy}"
        )


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def single_blas_thread() -> AbstractContextManager[Any]:
    """Idle BLAS threads spin, and would take cores from the chains."""
    return _pools().limit(limits=1)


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

    call = partial(function, *args)
    return joblib.delayed(update_wrapper(call, function))()


def kept_with_argument[T, R](build: Callable[[T], R]) -> Callable[[T], R]:
    """Remember a function's result on its argument, which need not be hashable."""

    def remembered(owner: T) -> R:
        kept = vars(owner).setdefault("_kept", {})
        if build not in kept:
            kept[build] = build(owner)
        return kept[build]

    return update_wrapper(remembered, build)
