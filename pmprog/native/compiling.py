"""How functions are compiled and cached.

A `Routine` is a C function that is compiled on first use and kept on disk. Routines call one
another by address, so a model compiles only the parts that it uses, and no routine depends on
the size of the data.
"""

import hashlib
import inspect
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

# Without numba's runtime, compiled code can neither allocate nor count references.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc"},
    "_nrt": False,
    "no_rewrites": True,
}
_LOCK = threading.Lock()


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper that only compiled code calls."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(forceinline=True, **wrappers, **_OPTIONS)(function)


@cache
def _digest(folder: Path) -> str:
    sources = sorted([*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


class Routine:
    """A C function that is compiled, or read from the cache, when its address is first used."""

    def __init__(self, function: Any, signature: Any) -> None:
        self._function, self._signature = function, signature
        self._compiled: Any = None

    def _compile(self) -> Any:
        with _LOCK:
            if self._compiled is None:
                # numba notices edits to a function's own file only. The cache file is named
                # after the function, so this makes it notice edits to the helpers too.
                folder = Path(inspect.getfile(self._function)).parent
                self._function.__qualname__ = f"{self._function.__name__}_{_digest(folder)}"
                try:
                    compiled = numba.cfunc(self._signature, cache=True, **_OPTIONS)(self._function)
                except (RuntimeError, OSError):  # there is nowhere to write the cache
                    compiled = numba.cfunc(self._signature, **_OPTIONS)(self._function)
                self._compiled = compiled
        return self._compiled

    @property
    def address(self) -> int:
        return self._compile().address


def routine(signature: Any) -> Callable[[Callable[..., Any]], Routine]:
    """Decorate a function as a `Routine` with the given numba signature."""
    return lambda function: Routine(function, signature)


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at `address`, which returns a double, with a tuple of arguments."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        values = [builder.extract_value(args[1], i) for i in range(len(arguments))]
        kind = ir.FunctionType(ir.DoubleType(), [value.type for value in values])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.float64(types.int64, arguments), emit
