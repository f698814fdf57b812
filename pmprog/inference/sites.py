"""Fitting the sites, at draws of the population (`flats`) and of the subjects' coordinates."""

from collections.abc import Mapping
from statistics import NormalDist

import numpy as np

from pmprog.compile.arrays import DRAW
from pmprog.compile.expressions import SUBJECT, Expr
from pmprog.inference.subject_density import NO_SKEW, SubjectDensity
from pmprog.model.declarations import Values

_SITE_DRAWS = 24
_GRID = np.linspace(-3, 3, 7)
_FINE_GRID = np.linspace(-6, 6, 37)
_SCORES = np.array([-2.0, -1.0, 0.0, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5])
_LEVELS = np.array([NormalDist().cdf(score) for score in _SCORES])
_NO_DATA = 1e-12  # the precision of a site with no cells


def _gauss_newton(subjects: SubjectDensity, flats: np.ndarray, zs: np.ndarray) -> Values:
    """One step for each subject's logits, averaged over the draws.

    It gives each site's precision, and that times its logit, its time and its columns.
    """
    found = subjects.site_sums(flats, zs)
    sums = {name: np.where(np.isfinite(x), x, 0) for name, x in found.items()}
    reach = 3 * sums["precision"] + 2  # where the curve is flat, a full step would overshoot
    sums["logit"] += np.clip(sums.pop("score"), -reach, reach)
    return sums


def _set_logit_sites(subjects: SubjectDensity, sums: Values) -> None:
    precision = sums["precision"] + _NO_DATA
    parts = {"precision": precision, "logit": sums["logit"] / precision}
    for name in subjects.coordinates.visit_symbols:
        parts[name] = (sums[name] + _NO_DATA * subjects.usual_visit[name]) / precision
    subjects.sites.set_logits(parts)
    subjects.sites.sums = sums


def _own_columns(subjects: SubjectDensity) -> np.ndarray:
    """Where the traits that have their own sites are among all. In `z` they come first."""
    index = subjects.coordinates.trait_slots.index
    return np.concatenate([index[name].ravel() for name in subjects.coordinates.own])


def _evaluate(
    subjects: SubjectDensity, flats: np.ndarray, own: np.ndarray, *formulas: Mapping[str, Expr]
) -> list[np.ndarray]:
    """Formulas by trait as (draw, subject, entry), where those traits have the values `own`."""
    model, slots = subjects.model, subjects.coordinates.own_slots
    given = subjects.slots.views(flats) | slots.views(own) | subjects.subject_data
    evaluate = model.evaluator(given | subjects.sites.by_subject | subjects.coordinates.constants)
    return [
        slots.pack(
            {
                name: evaluate(table[name]).along([DRAW, SUBJECT, *trait.dims])
                for name, trait in subjects.coordinates.own.items()
            },
            own.shape[:2],
        )
        for table in formulas
    ]


def _set_own_sites(
    subjects: SubjectDensity, flat: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> None:
    """Those that give these (subject, entry) moments at the population `flat`."""
    priors, offsets = subjects.coordinates.priors, subjects.coordinates.offsets
    tables = {n: p.mean for n, p in priors.items()}, {n: p.sd for n, p in priors.items()}, offsets
    (centre,), (sd,), (offset,) = _evaluate(subjects, flat[None], mean[None], *tables)
    precision = np.maximum(1 / variance - sd**-2, 0.0025 * sd**-2)
    weighted_mean = precision * (mean + offset) + (mean - centre) / sd**2
    parts = {"precision": precision, "precision times mean": weighted_mean}
    subjects.sites.set_own(parts | NO_SKEW)


def _scan(
    subjects: SubjectDensity, flat: np.ndarray, grid: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(grid, subject, entry): each trait that has its own site along its coordinate, with the
    others at zero, and the density there relative to the highest."""
    columns = _own_columns(subjects)
    values, log_density = np.empty((2, len(grid), subjects.shape[0], len(columns)))
    for j, column in enumerate(columns):
        z = np.zeros(subjects.shape)
        for i, point in enumerate(grid):
            z[:, j] = point
            traits, log_density[i, :, j] = subjects.density(flat, z)
            values[i, :, j] = traits[:, column]
    finite = np.fmax(log_density, -1e300)
    return values, np.exp(finite - finite.max(0))


def _bend(quantiles: np.ndarray, knee: float) -> tuple[np.ndarray, np.ndarray]:
    """The skew that best takes `_SCORES` to each subject's quantiles, and its error."""
    u = _SCORES - knee
    basis = np.column_stack([np.ones_like(u), u, np.sqrt(1 + u**2)])
    _, b, c = np.linalg.pinv(basis) @ quantiles
    left = np.clip(b - c, 0.3, 4)
    right = np.clip(b + c, 0.04 * left, left)
    b, c = (left + right) / 2, (right - left) / 2
    rest = quantiles - basis[:, 1:] @ [b, c]
    return np.array([rest.mean(0), b, c, np.full_like(b, knee)]), rest.var(0)


def fit_skew(subjects: SubjectDensity, flat: np.ndarray) -> None:
    """Bend the coordinate of each trait with its own site to follow its posterior's quantiles.

    Data often rule out fast progression and say little against slow. In a linear
    coordinate the steep side would force small steps on every subject.
    """
    weights = _scan(subjects, flat, _FINE_GRID)[1].reshape(len(_FINE_GRID), -1)
    cumulative = np.cumsum(weights, 0) / weights.sum(0)
    share = np.clip(
        (cumulative - _LEVELS[:, None, None]) / (np.diff(cumulative, axis=0, prepend=0) + 1e-300),
        0,
        1,
    )
    quantiles = _FINE_GRID[-1] + (_FINE_GRID[1] - _FINE_GRID[0]) * (0.5 - share.sum(1))
    fits, errors = zip(*(_bend(quantiles, knee) for knee in (-0.5, 0.5, 1.25, 2.0)), strict=True)
    on_grid = weights[[0, -1]].max(0) < 0.05  # otherwise the quantiles mean nothing
    best = np.choose(np.argmin(errors, 0), fits)
    skew = {
        part: np.where(on_grid, values, plain).reshape(subjects.shape[0], -1)
        for (part, plain), values in zip(NO_SKEW.items(), best, strict=True)
    }
    subjects.sites.set_own(skew)


def _grid_moments(subjects: SubjectDensity, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of those traits, on a grid across their current approximation."""
    values, weights = _scan(subjects, flat, _GRID)
    mean = np.average(values, 0, weights)
    # Mass at an end of the grid lies beyond it, so the next grid must be wider.
    least = np.where(weights[[0, -1]].max(0) == 1, 1.5, 0.4) * (values[1] - values[0])
    return mean, np.maximum(np.average((values - mean) ** 2, 0, weights), least**2)


def _drawn_moments(
    subjects: SubjectDensity, flats: np.ndarray, traits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same from draws. The variance is what a regression on the sites' offsets leaves."""
    values = traits[..., _own_columns(subjects)]
    (offset,) = _evaluate(subjects, flats, values, subjects.coordinates.offsets)
    offset -= offset.mean(0)
    explained = np.mean(offset * values, 0) ** 2 / (offset.var(0) + 1e-12)
    return values.mean(0), np.maximum(values.var(0) - explained, 1e-4 * values.var(0) + 1e-30)


def improve_sites(
    subjects: SubjectDensity, flat: np.ndarray, rng: np.random.Generator, rounds: int
) -> None:
    """Move the sites towards each subject's posterior at a fixed population, without sampling.

    Every subject is taken to have each class of a mixture with its share.
    """
    if mixture := subjects.model.mixture:
        shares = flat[subjects.slots.index[mixture.shares]]
        subjects.sites.set_membership(np.tile(shares, (subjects.shape[0], 1)))
    for _ in range(rounds):
        z = rng.standard_normal((2, *subjects.shape))
        sums = _gauss_newton(subjects, np.tile(flat, (4, 1)), np.vstack([z, -z]))
        old = subjects.sites.sums or sums
        _set_logit_sites(subjects, {name: (old[name] + x) / 2 for name, x in sums.items()})
        _set_own_sites(subjects, flat, *_grid_moments(subjects, flat))


def fit_sites(
    subjects: SubjectDensity, middle: np.ndarray, flats: np.ndarray, traits: np.ndarray
) -> None:
    """Set the sites from posterior draws. `middle` is a central value of the population."""
    some = np.linspace(0, len(flats) - 1, _SITE_DRAWS).astype(int)
    zs = np.array([subjects.z_of(flats[i], traits[i]) for i in some])
    sums = _gauss_newton(subjects, flats[some], zs)
    _set_logit_sites(subjects, sums)
    if subjects.model.mixture:
        subjects.sites.set_membership(sums["membership"])
    _set_own_sites(subjects, middle, *_drawn_moments(subjects, flats, traits))
    fit_skew(subjects, middle)
