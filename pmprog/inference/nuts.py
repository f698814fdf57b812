"""Run chains, one to a core, and nutpie's NUTS on a compiled log density."""

import ctypes
import math
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any, NamedTuple

import joblib
import numpy as np

from pmprog.native.code import FLOAT, INTEGER, POINTER, Array, Value, loop, when
from pmprog.native.routines import routine
from pmprog.native.structs import Fields, Struct
from pmprog.resources import LOADING, on_fork, require_memory

DENSITY_ARGUMENTS = INTEGER, POINTER, POINTER, POINTER, POINTER
"""`status(n, x, gradient, log_density, data)`; the status is 0, or 1 where not finite."""
_CORES = threading.Semaphore(joblib.cpu_count())  # shared by all the fits in this process
_STATS_BYTES = 300  # that nutpie sets aside for an iteration; if it cannot, it ends the process
_FEWEST_DRAWS = 4  # that can be judged
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "tree_depth": "depth",
    "acceptance_rate": "mean_tree_accept",
}


def _free_cores() -> None:
    global _CORES
    _CORES = threading.Semaphore(joblib.cpu_count())


on_fork(after_in_child=_free_cores)


class OutOfTime(Exception):
    """The deadline came before every chain had a few draws."""


@dataclass(frozen=True)
class Density:
    """A C function of `DENSITY_ARGUMENTS` and its data. Chains must not share scratch space."""

    routine: Any
    """Anything with an `address`."""
    data: Struct

    def __call__(self, chain: Chain) -> Stats:
        """As a `Sampler`, it runs NUTS."""
        return _nuts(self, chain)


@dataclass(frozen=True)
class Effort:
    """How hard one run works. It takes `tune + draws * thin` NUTS iterations a chain."""

    tune: int
    draws: int
    target_accept: float = 0.8
    thin: int = 1
    max_depth: int = 10
    max_step: float = 0.52
    """A U-turn takes a time of pi, so seven such steps just make one. Longer ones save nothing."""
    deadline: float = math.inf
    """By `time.monotonic`. A run that reaches it has fewer draws."""


type Stats = dict[str, np.ndarray]


class Thinning(NamedTuple):
    """Every draw keeps its first `size` coordinates, and the last of each `every` keeps all."""

    size: int
    every: int


_KEEP_ALL = Thinning(0, 1)


class Run(NamedTuple):
    positions: np.ndarray
    """Shape (chain, draw, dimension), for the draws that are kept whole."""
    stats: Stats
    """Shape (chain, draw). `diverging` and `n_steps` include iterations that were thinned out."""
    heads: np.ndarray
    """The first coordinates of every draw: see `Thinning`."""


_RECORDER = Fields(
    whole=(FLOAT, 2), heads=(FLOAT, 2), seen=(INTEGER, 1), tune=INTEGER, thin=INTEGER, every=INTEGER
)
_RECORD = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * 2, *[ctypes.c_void_p] * 3)


@routine(INTEGER, INTEGER, POINTER, POINTER, POINTER)
def _record(n: Value, n_out: Value, x: Value, out: Value, data: Value) -> None:
    """Keep draws in our own array: nutpie would hold the warm-up too, and two copies of all."""
    recorder = _RECORDER.read(data)
    since_tuning = recorder.seen[0] - recorder.tune
    draw = since_tuning / recorder.thin
    for kept, row in ((recorder.heads, draw), (recorder.whole, draw / recorder.every)):
        with when(since_tuning >= 0), when(row < kept.shape[0]):
            for i in loop(kept.shape[1]):
                kept[row, i] = Array(x, FLOAT)[i]
    recorder.seen[0] += 1
    Array(out, FLOAT)[0] = 0.0


class Chain(NamedTuple):
    """What a sampler is given."""

    start: np.ndarray
    effort: Effort
    seed: int
    recorder: Struct
    must_stop: Callable[[], bool]

    def record(self, x: np.ndarray) -> None:
        """Note one iteration's position, which must be contiguous."""
        unused = ctypes.byref(ctypes.c_double())
        _RECORD(_record.address)(len(x), 1, x.ctypes.data, unused, self.recorder.address)


type Sampler = Callable[[Chain], Stats]
"""It records every iteration, and returns the statistics of those after tuning."""


def _nutpie() -> Any:
    """nutpie's compiled core. Its Python package would import plotting, for over a second."""
    name = "nutpie._lib"
    with LOADING:
        if name not in sys.modules:
            package: Any = find_spec("nutpie")
            spec: Any = PathFinder.find_spec(name, package.submodule_search_locations)
            sys.modules[name] = module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _finished(sampler: Any) -> bool:
    try:
        sampler.wait(0.1)
    except TimeoutError:
        return False
    return True


def _nuts(density: Density, chain: Chain) -> Stats:
    start, effort, seed, recorder, must_stop = chain

    def initial_point(seed: int) -> np.ndarray:
        # nutpie refuses a start at which any component of the gradient is exactly zero.
        return start + 1e-6 * np.random.default_rng(seed).standard_normal(len(start))

    lib = _nutpie()
    model = lib.PyMcModel(
        lib.LogpFunc(density.routine.address, density.data.address, density),
        lib.ExpandFunc(len(start), 1, _record.address, recorder.address, recorder),
        lib.PyVariable.new_variables(["unused"], ["float64"], [()], {}, {}),
        len(start),
        {},
        {},
        initial_point,
        None,
    )
    settings = lib.PyNutsSettings.Diag(seed)
    settings.update(
        {"num_chains": 1, "num_tune": effort.tune, "num_draws": effort.draws * effort.thin}
    )
    settings.update({"target_accept": effort.target_accept, "maxdepth": effort.max_depth})
    # This integrator is exact for a standard normal, and our densities are close to one.
    settings.update({"max_step_size": effort.max_step, "exact_normal_trajectory": True})
    quiet, storage = lib.ProgressType.none(), lib.PyStorage.arrow()
    sampler = lib.PySampler.from_pymc(settings, 1, model, quiet, None, 100, storage)
    while not _finished(sampler):
        if must_stop():
            sampler.abort()
            break
    if recorder["seen"][0] <= effort.tune:
        return {}
    table = sampler.take_results().get_arrow_trace()[1][0]
    return {ours: table.column(name).to_numpy()[effort.tune :] for ours, name in _STATS.items()}


def _take_turn(sampler: Sampler, chain: Chain, turns: int) -> Stats:
    """It shares the time left with the chains that wait for its core, which take `turns` in all."""
    effort, recorder = chain.effort, chain.recorder
    with _CORES:
        if (left := effort.deadline - time.monotonic()) < 0:
            raise OutOfTime
        end = time.monotonic() + left / turns
        stats = sampler(
            chain._replace(must_stop=lambda: chain.must_stop() or time.monotonic() > end)
        )
    fewest = min(_FEWEST_DRAWS * recorder["every"], effort.draws)
    if recorder["seen"][0] < effort.tune + fewest * effort.thin:
        raise OutOfTime
    return stats


def run_chains(
    samplers: Sequence[Sampler],
    starts: np.ndarray,
    effort: Effort,
    rng: np.random.Generator,
    *,
    cores: int | None = None,
    progress: Callable[[float], None] = lambda fraction: None,
    thinning: Thinning = _KEEP_ALL,
) -> Run:
    """One chain for each sampler, from its row of `starts`. The draws do not depend on `cores`."""
    size, every = thinning
    positions = np.empty((len(starts), effort.draws // every, starts.shape[1]))
    heads = np.empty((len(starts), effort.draws, size))
    seen = np.zeros((len(starts), 1), np.int64)
    schedule = {"tune": effort.tune, "thin": effort.thin, "every": every}
    recorders = [
        Struct(_RECORDER, whole=whole, heads=head, seen=count, **schedule)
        for whole, head, count in zip(positions, heads, seen, strict=True)
    ]
    iterations = effort.tune + effort.draws * effort.thin
    n_bytes = _STATS_BYTES * iterations * len(starts)
    require_memory(n_bytes, "The sampler's statistics", "Lower tune=, draws= or thin=.")
    stop = threading.Event()
    workers = min(cores or len(starts), joblib.cpu_count())
    turns = np.arange(len(starts))[::-1] // workers + 1
    with ThreadPoolExecutor(workers) as pool:
        try:
            seeds = rng.integers(2**62, size=len(starts)).tolist()
            chains = (
                Chain(start, effort, seed, recorder, stop.is_set)
                for start, seed, recorder in zip(starts, seeds, recorders, strict=True)
            )
            jobs = [
                pool.submit(_take_turn, *job)
                for job in zip(samplers, chains, turns.tolist(), strict=True)
            ]
            while wait(jobs, 0.1, FIRST_EXCEPTION).not_done:
                progress(seen.mean() / iterations)
                for job in jobs:
                    if job.done():
                        job.result()
            tables = [job.result() for job in jobs]
        finally:
            stop.set()
    if (seen != iterations).any() and math.isinf(effort.deadline):
        raise RuntimeError(f"The sampler reported {seen.ravel()} of {iterations} draws")
    kept = min(len(table["energy"]) for table in tables) // effort.thin // every * every
    stats = {n: np.stack([table[n][: kept * effort.thin] for table in tables]) for n in tables[0]}
    whole = np.ascontiguousarray(positions[:, : kept // every])
    return Run(whole, thin_stats(stats, effort.thin), heads[:, :kept])


def thin_stats(stats: Stats, thin: int) -> Stats:
    """Keep the last of each `thin` iterations, without losing a divergence or a step."""
    groups = {name: x.reshape(len(x), -1, thin) for name, x in stats.items()}
    return {name: x[..., -1] for name, x in groups.items()} | {
        "diverging": groups["diverging"].any(-1),
        "n_steps": groups["n_steps"].sum(-1).astype(np.int64),
    }
