"""Sampling a progression model: warm up in stages, then draw until the chains converge."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.inference import partition, symmetry, warmup
from pmprog.inference.coordinates import Coordinates
from pmprog.inference.diagnostics import Diagnostics, diagnose
from pmprog.inference.nuts import Effort, run_chains
from pmprog.inference.persistence import Draws, sample_until_converged
from pmprog.inference.posterior import to_variables
from pmprog.inference.slots import State
from pmprog.model.parameters import parameters
from pmprog.model.spec import Spec
from pmprog.progress import Step
from pmprog.resources import require_memory, single_blas_thread

_STAGE = Effort(tune=40, draws=30, max_depth=5)
_MOST_STAGES = 4
_FROZEN = 0.01
_REFRESH_BYTES = 1e8
_GROWTH_BYTES = 1.5e9
_FEW_CELLS, _SHORT_STEP = 3000, 0.3  # there a divergence is likelier, and costs more than it saves
_STEP_A_CELL = 1e-5  # small cohorts need the shortest steps, and can afford them


@dataclass(frozen=True)
class Budget:
    chains: int
    effort: Effort
    rounds: int
    cores: int | None


class Sample(NamedTuple):
    """Every array starts with (chain, draw)."""

    variables: State
    traits: np.ndarray
    """Then (subject, trait): `xi`, `tau`, the sources and any `zeta`."""
    stats: State
    diagnostics: Diagnostics


def _moving(step_sizes: np.ndarray) -> np.ndarray:
    """The chain that each one carries on from: itself, unless its steps have collapsed.

    A frozen chain would spoil the coordinates of all, and no length of run would free it.
    """
    frozen = step_sizes < _FROZEN * step_sizes.max()
    return np.where(frozen, step_sizes.argmax(), np.arange(len(step_sizes)))


class _Chains:
    """Chains in working coordinates that are refitted to the latest draws before each run."""

    def __init__(
        self, c: Coordinates, budget: Budget, rng: np.random.Generator, step: Step
    ) -> None:
        self.c, self.budget, self.rng, self.step = c, budget, rng, step
        self.recent: tuple[np.ndarray, np.ndarray] | None = None
        self.rounds = 0

    def warm_up(self, flat: np.ndarray) -> None:
        """Short runs, until every coordinate is near standard normal."""
        self.step("Fitting the starting point")
        self.positions = warmup.approach(self.c, flat, self.budget.chains, self.rng)
        for stage in range(_MOST_STAGES):
            self.run(
                replace(_STAGE, target_accept=min(self.budget.effort.target_accept, 0.8)),
                f"Warming up, stage {stage + 1}",
            )
            if self.settled:
                break

    def next_round(self, effort: Effort) -> Draws:
        self.rounds += 1
        again = f", round {self.rounds} of at most {self.budget.rounds}: not converged yet"
        return self.run(effort, "Sampling" + again * (self.rounds > 1))

    def run(self, effort: Effort, name: str) -> Draws:
        advance = self.step(name)
        if self.recent:
            self.positions = warmup.refresh(self.c, *self.recent)
        run = run_chains(
            [evaluator.density for evaluator in self.c.evaluators],
            self.positions,
            effort,
            self.rng,
            cores=self.budget.cores,
            progress=advance,
        )
        late = run.positions[:, -_STAGE.draws :]
        distance = np.sqrt(np.einsum("cdi,cdi->i", late, late) / late[..., 0].size)
        # Among many subjects some always have long tails, so they are allowed more.
        self.settled = distance[: self.c.size].max() < 3 and distance.max() < 6
        flats, traits = self.c.decode(run.positions)
        count = min(effort.draws, int(np.clip(_REFRESH_BYTES / traits[:, 0].nbytes, 30, 200)))
        kept = np.linspace(effort.draws - 1, 0, count).astype(int)[::-1]
        chains = _moving(run.stats["step_size"].mean(1))[:, None]
        self.recent = flats[chains, kept], traits[chains, kept]
        return Draws({"flats": flats, "traits": traits}, run.stats)


def _judge(c: Coordinates, draws: Draws) -> Diagnostics:
    flats, traits = draws.posterior["flats"], draws.posterior["traits"]
    if c.spec.n_sources:
        symmetry.align_sources(c.slots, flats, traits, c.cores)
    if c.spec.n_subtypes > 1:
        symmetry.align_subtypes(c.slots, flats)
    return diagnose(to_variables(c.spec, c.slots, flats), draws.stats["diverging"], traits, c.cores)


def _warm_chains(
    spec: Spec, cohort: Cohort, point: State, budget: Budget, rng: np.random.Generator, step: Step
) -> _Chains:
    priors = {name: prior for name, prior in spec.priors.items() if not name.startswith("subtype")}
    c = Coordinates(replace(spec, n_subtypes=1, priors=priors), cohort, budget.chains, budget.cores)
    chains = _Chains(c, budget, rng, step)
    chains.warm_up(
        warmup.first_parameters(c, {k: v for k, v in point.items() if not k.startswith("subtype")})
    )
    if spec.n_subtypes > 1 and chains.recent:
        state = partition.split(c, *chains.recent, spec.n_subtypes, rng)
        state |= {name: p.inside(state[name]) for name, p in parameters(spec).items()}
        chains = _Chains(Coordinates(spec, cohort, budget.chains, budget.cores), budget, rng, step)
        chains.warm_up(chains.c.slots.pack(state))
    return chains


def sample(
    spec: Spec, cohort: Cohort, point: State, budget: Budget, rng: np.random.Generator, step: Step
) -> Sample:
    """Draw from the posterior, starting at `point`, which has the declared model's names."""
    per_draw = len(cohort) * spec.n_traits + len(spec.outcomes) * (30 + 6 * spec.n_sources)
    size = 8 * budget.chains * budget.effort.draws * per_draw
    remedy = "Keep fewer (draws=, with thin= to work as hard), or use fewer sources or subjects."
    require_memory(1.5 * size, "The draws", remedy)
    if cohort.counts.sum() < _FEW_CELLS:
        budget = replace(budget, effort=replace(budget.effort, max_step=_SHORT_STEP))
    with single_blas_thread():
        chains = _warm_chains(spec, cohort, point, budget, rng, step)
        draws, diagnostics = sample_until_converged(
            chains.next_round,
            lambda draws: _judge(chains.c, draws),
            budget.effort,
            rounds=budget.rounds,
            growth=int(np.clip(_GROWTH_BYTES / size, 1, 4)),
            least_step=max(cohort.counts.sum(), 300) * _STEP_A_CELL,
        )
    traits = draws.posterior["traits"]
    traits[..., 1] += spec.timing.centre
    variables = to_variables(spec, chains.c.slots, draws.posterior["flats"])
    return Sample(variables, traits, draws.stats, diagnostics)
