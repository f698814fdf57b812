"""Sampling a progression model: warm up in stages, then draw until the chains converge."""

import time
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pmprog.compile.arrays import DRAW
from pmprog.compile.expressions import SUBJECT
from pmprog.data.cohort import Cohort
from pmprog.errors import InputError
from pmprog.inference import symmetry, warmup
from pmprog.inference.diagnostics import Diagnostics, diagnose
from pmprog.inference.evaluator import Correction, Evaluator
from pmprog.inference.nuts import Effort, OutOfTime, Sampler, Thinning, run_chains
from pmprog.inference.pairing import paired, subject_stride
from pmprog.inference.posterior import Posterior
from pmprog.inference.rounds import MOST_WORK, Draws, sample_until_converged
from pmprog.inference.states import draw_states
from pmprog.inference.sweeps import sweep_chain
from pmprog.model.composition import define
from pmprog.model.declarations import Values
from pmprog.model.spec import Spec
from pmprog.progress import Step
from pmprog.resources import require_memory, single_blas_thread

_STAGE = Effort(tune=40, draws=30, max_depth=5)
_MOST_STAGES = 4
_FROZEN = 0.01
_REFRESH_BYTES = 1e8
_GROWTH_BYTES = 1.5e9
_FEW_CELLS, _SHORT_STEP = 3000, 0.3  # there a divergence is likelier, and costs more than it saves
_LONG_STEP = 0.38  # seven such steps nearly make a U-turn, so eight more would be wasted
_STEP_A_CELL = 1e-5  # small cohorts need the shortest steps, and can afford them
_MANY_SUBJECTS = 1500  # on real cohorts of about this size, sweeps overtake NUTS


@dataclass(frozen=True)
class Budget:
    chains: int
    effort: Effort
    rounds: int
    cores: int | None
    subject_draws: int | None = None
    """The fewest of the first round's draws that a subject keeps; by default, see `pairing`."""


class Sample(NamedTuple):
    """Every array starts with (chain, draw)."""

    variables: Values
    traits: Values
    """With the states. They may have fewer draws: see `pairing`."""
    added: np.ndarray
    """The unconstrained values of a correction's own variables."""
    stats: Values
    diagnostics: Diagnostics


def _moving(step_sizes: np.ndarray) -> np.ndarray:
    """The chain that each one carries on from: itself, unless its steps have collapsed.

    A frozen chain would spoil the coordinates of all, and no length of run would free it.
    """
    frozen = step_sizes < _FROZEN * step_sizes.max()
    return np.where(frozen, step_sizes.argmax(), np.arange(len(step_sizes)))


def _require_density(posterior: Posterior, positions: np.ndarray) -> None:
    """Only a user's term or edit can leave the chains with nowhere to start."""
    if not any(np.isfinite(posterior.log_density(x)[0]) for x in (*positions, 0 * positions[0])):
        names = [
            repr(term.name) for term in posterior.model.terms if not term.structure and term.hooks
        ]
        suspect = f"the hooks of {', '.join(names)}" if names else "any edit to the graph"
        raise InputError(
            f"The model has no finite density where sampling starts. Check {suspect} for a "
            "logarithm or root of a negative number, or a curve outside its family's range."
        )


def _flats(posterior: Posterior, heads: np.ndarray) -> np.ndarray:
    """The flat rows at (chain, draw) coordinates of the population."""

    def decode(evaluator: Evaluator, rows: np.ndarray) -> list[np.ndarray]:
        subjects = np.zeros(posterior.length - posterior.size)
        return [evaluator.decode(np.r_[row, subjects][None])[0] for row in rows]

    return np.array(posterior.share(decode, heads))


class _Chains:
    """Chains in working coordinates that are refitted to the latest draws before each run."""

    def __init__(
        self, posterior: Posterior, budget: Budget, rng: np.random.Generator, step: Step
    ) -> None:
        self.posterior, self.budget, self.rng, self.step = posterior, budget, rng, step
        self.recent: tuple[np.ndarray, np.ndarray] | None = None
        self.rounds = 0
        self.sweeping = posterior.by_subject and posterior.is_whitened

    def warm_up(self, flat: np.ndarray) -> None:
        """Short runs, until every coordinate is near standard normal."""
        self.step("Fitting the starting point")
        deadline = self.budget.effort.deadline
        self.positions = warmup.approach(
            self.posterior, flat, self.budget.chains, self.rng, deadline
        )
        _require_density(self.posterior, self.positions)
        for stage in range(_MOST_STAGES):
            self.warm_draws = self.run(
                replace(_STAGE, target_accept=min(self.budget.effort.target_accept, 0.8)),
                f"Warming up, stage {stage + 1}",
            )
            if self.settled or time.monotonic() > deadline:
                break

    def next_round(self, stride: int, effort: Effort) -> Draws:
        self.rounds += 1
        again = f", round {self.rounds} of at most {self.budget.rounds}: not converged yet"
        if (
            self.rounds <= 2
            and self.posterior.followed
            and min(self.step_size, effort.max_step) > _LONG_STEP
        ):
            effort = replace(effort, max_depth=3)
        try:
            return self.run(effort, "Sampling" + again * (self.rounds > 1), stride)
        except OutOfTime:
            if self.rounds > 1:
                raise
            return self.warm_draws  # too few to pass for converged

    def _samplers(self) -> list[Sampler]:
        size, evaluators = self.posterior.size, self.posterior.evaluators
        if self.sweeping:
            return [partial(sweep_chain, evaluator, size) for evaluator in evaluators]
        return [evaluator.density for evaluator in evaluators]

    def run(self, effort: Effort, name: str, stride: int = 1) -> Draws:
        advance = self.step(name)
        if self.recent:
            self.positions = warmup.refresh(self.posterior, *self.recent)
        run = run_chains(
            self._samplers(),
            self.positions,
            effort,
            self.rng,
            cores=self.budget.cores,
            progress=advance,
            thinning=Thinning(self.posterior.size, stride),
        )
        self.step_size = run.stats["step_size"].mean()
        late = run.positions[:, -_STAGE.draws :]
        distance = np.sqrt(np.einsum("cdi,cdi->i", late, late) / late[..., 0].size)
        # Among many subjects some always have long tails, so they are allowed more.
        self.settled = distance[: self.posterior.size].max() < 3 and distance.max() < 6
        flats, traits = self.posterior.decode(run.positions)
        length = flats.shape[1]
        count = min(length, int(np.clip(_REFRESH_BYTES / traits[:, 0].nbytes, 30, 200)))
        kept = np.linspace(length - 1, 0, count).astype(int)[::-1]
        chains = _moving(run.stats["step_size"].mean(1))[:, None]
        self.recent = flats[chains, kept], traits[chains, kept]
        if stride > 1:
            flats = _flats(self.posterior, run.heads)
        return Draws({"flats": flats, "traits": traits}, run.stats)


def _align(posterior: Posterior, flats: np.ndarray, traits: np.ndarray) -> None:
    model, slots = posterior.model, posterior.slots
    if posterior.rotation:
        symmetry.align_rotation(model, slots, posterior.rotation, flats, traits, posterior.cores)
    if posterior.mixture:
        symmetry.align_classes(model, slots, posterior.mixture, flats)


def _variables(posterior: Posterior, flats: np.ndarray) -> Values:
    """With NaN in the entries that are not used."""
    values = posterior.slots.views(flats)
    return {n: np.where(v.used, values[n], np.nan) for n, v in posterior.model.variables.items()}


def _judge(posterior: Posterior, draws: Draws) -> Diagnostics:
    flats, traits = draws.posterior["flats"], draws.posterior["traits"]
    _align(posterior, flats, traits)
    variables = _variables(posterior, flats)
    if posterior.correction:
        variables |= posterior.correction.added.views(flats[..., posterior.slots.size :])
    found = diagnose(variables, draws.stats["diverging"], traits, posterior.cores)
    return replace(found, advice=posterior.model.advice(found.worst))


def _single_class(chains: _Chains) -> tuple[Values, Values]:
    """The mean of the population, and each chain's subjects less their centres, as rows."""
    assert chains.recent
    (flats, traits), posterior = chains.recent, chains.posterior
    _align(posterior, flats, traits)
    model, mean = posterior.model, posterior.slots.views(flats.mean((0, 1)))
    # Means of a few draws: single draws blur the groups, and full means make them too tight.
    some, deviations = model.split_traits(traits[:, -4:].mean(1)), {}
    evaluate = model.evaluator(mean | posterior.subjects.subject_data | some)
    for name, values in some.items():
        trait = model.traits[name]
        gaps = values - evaluate(trait.centre).along([DRAW, SUBJECT, *trait.dims])
        gaps *= evaluate(model.of_nobody(trait.spread) / trait.spread).along(
            [DRAW, SUBJECT, *trait.dims]
        )
        deviations[name] = gaps.reshape(-1, *gaps.shape[2:])
    return mean, deviations


def _warm_chains(
    spec: Spec,
    cohort: Cohort,
    point: Values,
    budget: Budget,
    rng: np.random.Generator,
    step: Step,
    correction: Correction | None = None,
) -> _Chains:
    """A mixture starts from a split of the model with one class."""
    model = define(spec)
    if mixture := model.mixture:
        single = _warm_chains(mixture.single, cohort, point, budget, rng, step)
        point = mixture.split(*_single_class(single), rng)
    by_subject = len(cohort) > _MANY_SUBJECTS and not correction  # an edit may tie them together
    posterior = Posterior(model, cohort, budget.chains, budget.cores, correction, by_subject)
    chains = _Chains(posterior, budget, rng, step)
    chains.warm_up(warmup.first_flat(posterior, point))
    return chains


def sample(
    spec: Spec,
    cohort: Cohort,
    point: Values,
    budget: Budget,
    rng: np.random.Generator,
    step: Step,
    correction: Correction | None = None,
) -> Sample:
    """Draw from the posterior, starting at `point`, which has the declared model's names."""
    model = define(spec)
    stride = (
        1 if correction else subject_stride(len(cohort), budget.effort.draws, budget.subject_draws)
    )
    per_draw = len(cohort) * model.values_a_subject / stride
    per_draw += 4 * sum(variable.used.size for variable in model.variables.values())
    size = 8 * budget.chains * budget.effort.draws * per_draw
    remedy = "Keep fewer (draws=, with thin= to work as hard), or use fewer sources or subjects."
    require_memory(1.5 * size, "The draws", remedy)
    if cohort.counts.sum() < _FEW_CELLS:
        budget = replace(budget, effort=replace(budget.effort, max_step=_SHORT_STEP))
    with single_blas_thread():
        chains = _warm_chains(spec, cohort, point, budget, rng, step, correction)
        draws, diagnostics = sample_until_converged(
            partial(chains.next_round, stride),
            lambda draws: _judge(chains.posterior, draws),
            budget.effort,
            rounds=budget.rounds,
            growth=int(np.clip(_GROWTH_BYTES / size, 1, 4)) if stride == 1 else 1,
            least_step=max(cohort.counts.sum(), 300) * _STEP_A_CELL,
            most_work=MOST_WORK * (2 if chains.sweeping else 1),  # a sweep does half as much
        )
    flats, rows = draws.posterior["flats"], draws.posterior["traits"]
    states = draw_states(
        chains.posterior.subjects, flats[:, paired(flats.shape[1], rows.shape[1])], rows, rng
    )
    traits = model.split_traits(rows) | states
    added = flats[..., chains.posterior.slots.size :]
    return Sample(_variables(chains.posterior, flats), traits, added, draws.stats, diagnostics)
