"""Memory and threads."""

from contextlib import AbstractContextManager
from functools import cache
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
