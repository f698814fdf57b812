"""Run nutpie's NUTS on a compiled log density, one chain to a core."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, NamedTuple

import joblib
import numpy as np
import nutpie
from numba import types
from nutpie import _lib
from nutpie.sample import CompiledModel

from pmprog.native.arrays import floats, integers
from pmprog.native.bundle import INTEGER, Bundle, BundleType
from pmprog.native.compiling import Routine, routine

DOUBLES = types.CPointer(types.float64)
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "tree_depth": "depth",
    "acceptance_rate": "mean_tree_accept",
}


def density_signature(data: BundleType) -> Any:
    """`status(n, x, gradient, log_density, data)`; status is 0, or 1 where not finite."""
    return types.intc(types.uint64, DOUBLES, DOUBLES, DOUBLES, data)


class Density(NamedTuple):
    """A routine of `density_signature` and its data. Chains must not share scratch space."""

    routine: Routine
    data: Bundle


@dataclass(frozen=True)
class Effort:
    """How hard one run works. It takes `tune + draws * thin` NUTS iterations a chain."""

    tune: int
    draws: int
    target_accept: float = 0.8
    thin: int = 1
    max_depth: int = 10


class Run(NamedTuple):
    positions: np.ndarray
    """Shape (chain, draw, dimension)."""
    stats: dict[str, np.ndarray]
    """Shape (chain, draw). `diverging` and `n_steps` include iterations that were thinned out."""


_RECORDER = BundleType(kept=floats(2), seen=integers(), tune=INTEGER, thin=INTEGER)


@routine(types.intc(types.uint64, types.uint64, DOUBLES, DOUBLES, _RECORDER))
def _record(n: int, n_out: int, x: Any, out: Any, recorder: Any) -> int:
    """Keep draws in our own array: nutpie would hold the warm-up too, and two copies of all."""
    kept = recorder.kept
    row = (recorder.seen[0] - recorder.tune) // recorder.thin
    if 0 <= row < kept.shape[0]:
        for i in range(kept.shape[1]):
            kept[row, i] = x[i]
    recorder.seen[0] += 1
    out[0] = 0.0
    return 0


@dataclass(frozen=True)
class _Chain(CompiledModel):
    density: Density
    recorder: Bundle
    start: np.ndarray

    @property
    def n_dim(self) -> int:
        return len(self.start)

    def _initial_point(self, seed: int) -> np.ndarray:
        # nutpie refuses a start at which any component of the gradient is exactly zero.
        return self.start + 1e-6 * np.random.default_rng(seed).standard_normal(self.n_dim)

    def _make_sampler(self, settings: Any, init_mean: Any, cores: int, *rest: Any) -> Any:
        model = _lib.PyMcModel(
            _lib.LogpFunc(self.density.routine.address, self.density.data.address, self),
            _lib.ExpandFunc(self.n_dim, 1, _record.address, self.recorder.address, self),
            _lib.PyVariable.new_variables(["unused"], ["float64"], [()], {}, {}),
            self.n_dim,
            {},
            {},
            self._initial_point,
            None,
        )
        return _lib.PySampler.from_pymc(settings, cores, model, *rest)


def _run_chain(chain: _Chain, effort: Effort, seed: int, stop: threading.Event) -> Any:
    sampler = nutpie.sample(
        chain,
        chains=1,
        cores=1,
        seed=seed,
        tune=effort.tune,
        draws=effort.draws * effort.thin,
        target_accept=effort.target_accept,
        maxdepth=effort.max_depth,
        progress_bar=False,
        return_raw_trace=True,
        blocking=False,
    )
    while not stop.is_set():
        try:
            table = sampler.wait(timeout=0.1).get_arrow_trace()[1][0]
        except TimeoutError:
            continue
        return {ours: table.column(name).to_numpy()[effort.tune :] for ours, name in _STATS.items()}
    sampler.cancel()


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
        Bundle(_RECORDER, kept=kept, seen=count, tune=effort.tune, thin=effort.thin)
        for kept, count in zip(positions, seen, strict=True)
    ]
    chains = [_Chain(None, *parts) for parts in zip(densities, recorders, starts, strict=True)]
    iterations = effort.tune + effort.draws * effort.thin
    stop = threading.Event()
    with ThreadPoolExecutor(cores or joblib.cpu_count()) as pool:
        try:
            seeds = rng.integers(2**62, size=len(chains)).tolist()
            jobs = [
                pool.submit(_run_chain, chain, effort, seed, stop)
                for chain, seed in zip(chains, seeds, strict=True)
            ]
            while wait(jobs, 0.1, FIRST_EXCEPTION).not_done:
                progress(seen.mean() / iterations)
                for job in jobs:
                    if job.done():
                        job.result()
            tables = [job.result() for job in jobs]
        finally:
            stop.set()
    if (seen != iterations).any():
        raise RuntimeError(f"nutpie reported {seen.ravel()} of {iterations} draws")
    stats = {name: np.stack([table[name] for table in tables]) for name in _STATS}
    return Run(positions, thin_stats(stats, effort.thin))


def thin_stats(stats: dict[str, np.ndarray], thin: int) -> dict[str, np.ndarray]:
    """Keep the last of each `thin` iterations, without losing a divergence or a step."""
    groups = {name: x.reshape(len(x), -1, thin) for name, x in stats.items()}
    return {name: x[..., -1] for name, x in groups.items()} | {
        "diverging": groups["diverging"].any(-1),
        "n_steps": groups["n_steps"].sum(-1).astype(np.int64),
    }
