"""Run nutpie's NUTS on a compiled log density, one chain to a core."""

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


class Density(NamedTuple):
    """A C function of `DENSITY_ARGUMENTS` and its data. Chains must not share scratch space."""

    routine: Any
    """Anything with an `address`."""
    data: Struct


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


class Run(NamedTuple):
    positions: np.ndarray
    """Shape (chain, draw, dimension)."""
    stats: dict[str, np.ndarray]
    """Shape (chain, draw). `diverging` and `n_steps` include iterations that were thinned out."""


_RECORDER = Fields(kept=(FLOAT, 2), seen=(INTEGER, 1), tune=INTEGER, thin=INTEGER)


@routine(INTEGER, INTEGER, POINTER, POINTER, POINTER)
def _record(n: Value, n_out: Value, x: Value, out: Value, data: Value) -> None:
    """Keep draws in our own array: nutpie would hold the warm-up too, and two copies of all."""
    recorder = _RECORDER.read(data)
    since_tuning = recorder.seen[0] - recorder.tune
    row = since_tuning / recorder.thin
    with when(since_tuning >= 0), when(row < recorder.kept.shape[0]):
        for i in loop(n):
            recorder.kept[row, i] = Array(x, FLOAT)[i]
    recorder.seen[0] += 1
    Array(out, FLOAT)[0] = 0.0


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


def _run_chain(
    density: Density,
    recorder: Struct,
    start: np.ndarray,
    effort: Effort,
    seed: int,
    stop: threading.Event,
    turns: int,
) -> Any:
    """The chain's statistics, or None if it is stopped.

    It shares the time left with the chains that wait for its core, which take `turns` in all.
    """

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
    with _CORES:
        if (left := effort.deadline - time.monotonic()) < 0:
            raise OutOfTime
        end = time.monotonic() + left / turns
        sampler = lib.PySampler.from_pymc(settings, 1, model, quiet, None, 100, storage)
        while not _finished(sampler):
            if stop.is_set():
                return sampler.abort()
            if time.monotonic() > end:
                sampler.abort()
                break
    if recorder["seen"][0] < effort.tune + min(_FEWEST_DRAWS, effort.draws) * effort.thin:
        raise OutOfTime
    table = sampler.take_results().get_arrow_trace()[1][0]
    return {ours: table.column(name).to_numpy()[effort.tune :] for ours, name in _STATS.items()}


def run_chains(
    densities: Sequence[Density],
    starts: np.ndarray,
    effort: Effort,
    rng: np.random.Generator,
    *,
    cores: int | None = None,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Run:
    """One chain for each density, from its row of `starts`. The draws do not depend on `cores`."""
    positions = np.empty((len(starts), effort.draws, starts.shape[1]))
    seen = np.zeros((len(starts), 1), np.int64)
    recorders = [
        Struct(_RECORDER, kept=kept, seen=count, tune=effort.tune, thin=effort.thin)
        for kept, count in zip(positions, seen, strict=True)
    ]
    iterations = effort.tune + effort.draws * effort.thin
    size = _STATS_BYTES * iterations * len(starts)
    require_memory(size, "The sampler's statistics", "Lower tune=, draws= or thin=.")
    stop = threading.Event()
    workers = min(cores or len(starts), joblib.cpu_count())
    turns = np.arange(len(starts))[::-1] // workers + 1
    with ThreadPoolExecutor(workers) as pool:
        try:
            seeds = rng.integers(2**62, size=len(starts)).tolist()
            jobs = [
                pool.submit(
                    _run_chain,
                    densities[i],
                    recorders[i],
                    starts[i],
                    effort,
                    seed,
                    stop,
                    int(turns[i]),
                )
                for i, seed in enumerate(seeds)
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
        raise RuntimeError(f"nutpie reported {seen.ravel()} of {iterations} draws")
    kept = min(len(table["energy"]) for table in tables) // effort.thin
    stats = {n: np.stack([table[n][: kept * effort.thin] for table in tables]) for n in _STATS}
    return Run(np.ascontiguousarray(positions[:, :kept]), thin_stats(stats, effort.thin))


def thin_stats(stats: dict[str, np.ndarray], thin: int) -> dict[str, np.ndarray]:
    """Keep the last of each `thin` iterations, without losing a divergence or a step."""
    groups = {name: x.reshape(len(x), -1, thin) for name, x in stats.items()}
    return {name: x[..., -1] for name, x in groups.items()} | {
        "diverging": groups["diverging"].any(-1),
        "n_steps": groups["n_steps"].sum(-1).astype(np.int64),
    }
