"""From LLVM source to a C function in this process, by way of the cache."""

import ctypes
import inspect
import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from pmprog.native import cache, code
from pmprog.native.special import link_scipy
from pmprog.resources import LOADING

_UNARY = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)


class Loaded(NamedTuple):
    """A C function. It stays in memory until the process ends."""

    address: int
    notes: Any
    """What its writer kept with it, as JSON holds it."""
    engine: Any


_LOADED: dict[str, Loaded] = {}


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, name, features = cache.processor()
    return llvm.Target.from_triple(triple).create_target_machine(name, features, jit=True)


def _object_code(source: str) -> bytes:
    """The code is vectorised already and its loops are short, so unrolling would only slow it."""
    machine, module = _machine(), llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return machine.emit_object(module)


def load(description: str, write: Callable[[], tuple[str, Any]]) -> Loaded:
    """The function that `description` stands for. On a cache miss, `write` gives its source and
    any notes to keep with it."""

    def build() -> bytes:
        source, notes = write()
        return json.dumps(notes).encode() + b"\n" + _object_code(source)

    with LOADING:
        if description not in _LOADED:
            notes, _, object_code = cache.cached(description, build).partition(b"\n")
            link_scipy(object_code)
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
            engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
            engine.finalize_object()
            address = engine.get_function_address("routine")
            _LOADED[description] = Loaded(address, json.loads(notes), engine)
        return _LOADED[description]


def run(function: Any, argument: Any) -> int:
    """Call a function of one pointer, without the interpreter lock. Both have an `address`."""
    return _UNARY(function.address)(argument.address)


class Routine:
    """A hand-written C function, compiled or read from the cache when its address is first used.

    Edits to its own file, and to this package, make a new entry in the cache.
    """

    def __init__(self, describe: Callable[..., Any], kinds: tuple[str, ...]) -> None:
        self._describe, self._kinds = describe, kinds

    @cached_property
    def address(self) -> int:
        text = Path(inspect.getfile(self._describe)).read_text("utf-8")
        description = repr([self._describe.__qualname__, self._kinds, text])
        return load(description, lambda: (code.source(self._describe, *self._kinds), None)).address


def routine(*kinds: str) -> Callable[[Callable[..., Any]], Routine]:
    """Decorate a function that is written with `code`, and takes arguments of these kinds."""
    return lambda describe: Routine(describe, kinds)
