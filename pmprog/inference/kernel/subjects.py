"""Every subject's term of the log density, in working coordinates, with its gradient.

Each function handles one block. A name that ends in `pull` is a gradient of the log density.
"""

import math
from typing import Any

from pmprog.inference.kernel.memory import DENSITY, GRADIENT, INVERT, PASS
from pmprog.native.compiling import call, inline, routine
from pmprog.native.lanes import WIDTH, Lanes, splat, sqrt, total
from pmprog.native.special import exp, log

# Rows of `solve`.
_MEAN, _INVERSE_DIAGONAL, _RIGHT_PULL = range(3)
_LOG_2PI = math.log(2 * math.pi)


@inline
def _gather(d: Any, block: int) -> None:
    """Fill `staged` with the block's rows of `z`."""
    for i in range(WIDTH):
        subject = d.member[block, i]
        for j in range(len(d.staged)):
            d.staged_by_lane[j, i] = d.z[subject, j] if subject >= 0 else 0.0


@inline
def _scatter(d: Any, block: int, table: Any) -> None:
    """Copy `staged` to the block's rows of `table`."""
    for i in range(WIDTH):
        subject = d.member[block, i]
        for j in range(table.shape[1] if subject >= 0 else 0):
            table[subject, j] = d.staged_by_lane[j, i]


@inline
def _prior_means(d: Any, block: int) -> tuple[Lanes, Lanes]:
    """Of `xi` and `tau`; and each feature's intercept, in `base`, and `offset`."""
    p, x, base = d.value, d.x, d.base
    loadings, n_sources = p.loadings, len(d.trait) - 2
    mean_xi, mean_tau = splat(0.0), splat(p.tau_mean[0] - d.centre[0])
    for c in range(x.shape[1]):
        mean_xi += p.xi_effect[c] * x[block, c]
        mean_tau += p.tau_effect[c] * x[block, c]
    for k in range(len(base)):
        intercept = splat(p.intercept[k])
        for c in range(x.shape[1]):
            intercept += loadings[k, n_sources + c] * x[block, c]
        base[k, 0] = intercept
    for j in range(len(d.offset)):
        d.offset[j] = splat(0.0)
        for c in range(len(p.offsets)):
            d.offset[j] += d.membership[block, c] * p.offsets[c, j]
    d.offset[1] *= 1 / p.tau_std[0]
    return mean_xi, mean_tau


@inline
def _unoffset(d: Any, block: int, xi_offset_pull: Lanes) -> None:
    """Carry the pulls on `offset` to the subtypes' offsets."""
    for j in range(len(d.offset) if d.mixture else 0):
        pull = (1.0 - d.slack[block, j]) * d.solve[_RIGHT_PULL, j - 1] if j else xi_offset_pull
        if j == 1:
            pull *= 1 / d.value.tau_std[0]
            d.partial.tau_std[0] -= pull * d.offset[1]
        for c in range(len(d.value.offsets)):
            d.partial.offsets[c, j] += pull * d.membership[block, c]


@inline
def _skew(d: Any, block: int, z: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The standardised `xi`, its slope in `z`, and the slope of that slope's logarithm."""
    a, b, c = d.skew[block, 0], 1.0 + d.skew[block, 1], d.skew[block, 2]
    u = z - d.skew[block, 3]
    root = sqrt(1.0 + u * u)
    slope = b + c * u / root
    return a + b * u + c * root, slope, c / (root * root * root * slope)


@inline
def _unskew(d: Any, block: int, standardised: Lanes) -> Lanes:
    v, b, c = standardised - d.skew[block, 0], 1.0 + d.skew[block, 1], d.skew[block, 2]
    return d.skew[block, 3] + (b * v - c * sqrt(v * v + b * b - c * c)) / (b * b - c * c)


@inline
def _factorise(d: Any, block: int, speed: Lanes, mean_tau: Lanes) -> Lanes:
    """The normal of `tau` and the sources given `xi` and the sites. Returns its volume."""
    p, sites, base, design, factor, solve = d.value, d.sites, d.base, d.design, d.factor, d.solve
    n = len(factor)
    for k in range(len(base)):
        pace = speed * p.slope[k]
        base[k, 2] = sites[block, k, 2] - base[k, 0] - pace * (sites[block, k, 1] - mean_tau)
        design[k, 0] = pace * -p.tau_std[0]
    volume = splat(1.0)
    for i in range(n):
        for j in range(i + 1):
            entry = 1.0 - d.slack[block, 1 + i] if i == j else splat(0.0)
            for k in range(len(base)):
                entry += sites[block, k, 0] * design[k, i] * design[k, j]
            for m in range(j):
                entry -= factor[i, m] * factor[j, m]
            if i == j:
                solve[_INVERSE_DIAGONAL, i] = 1.0 / sqrt(entry)
            factor[i, j] = entry * solve[_INVERSE_DIAGONAL, j]
        right = (1.0 - d.slack[block, 1 + i]) * d.offset[1 + i]
        for k in range(len(base)):
            right += sites[block, k, 0] * design[k, i] * base[k, 2]
        for m in range(i):
            right -= factor[i, m] * solve[_MEAN, m]
        solve[_MEAN, i] = right * solve[_INVERSE_DIAGONAL, i]
        volume *= solve[_INVERSE_DIAGONAL, i]
    return volume


@inline
def _place(d: Any, block: int, mean_tau: Lanes) -> None:
    """`tau` and the sources from their working coordinates."""
    factor, solve, standard = d.factor, d.solve, d.standard
    for i in range(len(factor) - 1, -1, -1):
        value = solve[_MEAN, i] + d.staged[1 + i]
        for j in range(i + 1, len(factor)):
            value -= factor[j, i] * standard[1 + j]
        standard[1 + i] = d.trait[1 + i] = value * solve[_INVERSE_DIAGONAL, i]
    d.trait[1] = mean_tau + d.value.tau_std[0] * standard[1]


@inline
def _invert(d: Any, block: int, mean_tau: Lanes) -> None:
    """The inverse of `_place`, from the traits that were gathered in place of `z`."""
    factor, solve = d.factor, d.solve
    d.staged[1] = (d.staged[1] - mean_tau) / d.value.tau_std[0]
    for i in range(len(factor)):
        z = -solve[_MEAN, i]
        for j in range(i, len(factor)):
            z += factor[j, i] * d.staged[1 + j]
        d.trait[1 + i] = z


@inline
def _observe(d: Any, block: int, speed: Lanes) -> Lanes:
    """Add each feature's log likelihood to `term`. Returns the pull on the speed."""
    p, partial, line, trait, pull = d.value, d.partial, d.line, d.trait, d.trait_pull
    loadings, tau, speed_pull = p.loadings, trait[1], splat(0.0)
    for k in range(len(d.base)):
        pace = speed * p.slope[k]
        intercept = d.base[k, 0] - pace * tau
        for s in range(len(trait) - 2):
            intercept += loadings[k, s] * trait[2 + s]
        line[0], line[1] = intercept, pace
        call(d.series[k], (d, block, k))
        level_pull = d.base[k, 1] = line[0]
        pace_pull = line[1] - tau * level_pull
        partial.slope[k] += speed * pace_pull
        speed_pull += p.slope[k] * pace_pull
        pull[1] -= pace * level_pull
        for s in range(len(trait) - 2):
            partial.loadings[k, s] += level_pull * trait[2 + s]
            pull[2 + s] += level_pull * loadings[k, s]
    return speed_pull


@inline
def _unsolve(d: Any, live: Lanes) -> None:
    """Carry `standard_pull` back through `_place` and the Cholesky factorisation.

    It leaves the pulls on `z` and on the right-hand side, and in `factor_pull` the symmetric
    matrix whose product with a weighted row of the design is the pull on that row.
    """
    factor, pull, solve, n = d.factor, d.factor_pull, d.solve, len(d.factor)
    for i in range(n):
        value = d.standard_pull[1 + i]
        for j in range(i):
            value -= factor[i, j] * d.staged[1 + j]
        d.staged[1 + i] = value * solve[_INVERSE_DIAGONAL, i]
    for i in range(n - 1, -1, -1):
        value = d.staged[1 + i]
        for j in range(i + 1, n):
            value -= factor[j, i] * solve[_RIGHT_PULL, j]
        right = solve[_RIGHT_PULL, i] = value * solve[_INVERSE_DIAGONAL, i]
        for j in range(i + 1):
            pull[i, j] = -d.standard[1 + i] * d.staged[1 + j] - right * solve[_MEAN, j]
        pull[i, i] -= live * solve[_INVERSE_DIAGONAL, i]
    for j in range(n - 1, -1, -1):
        for i in range(n - 1, j - 1, -1):
            share = pull[i, j] * solve[_INVERSE_DIAGONAL, j]
            for m in range(j):
                pull[i, m] -= share * factor[j, m]
            if i > j:
                for m in range(j + 1):
                    pull[j, m] -= share * factor[i, m]
            pull[i, j] = pull[j, i] = share


@inline
def _unfactorise(d: Any, block: int, speed: Lanes, mean_tau: Lanes) -> tuple[Lanes, Lanes]:
    """Carry the pulls on the design and residuals to the parameters, speed and mean of `tau`."""
    p, partial, sites, design, base = d.value, d.partial, d.sites, d.design, d.base
    pull, solve, n = d.factor_pull, d.solve, len(d.factor)
    speed_pull = mean_tau_pull = splat(0.0)
    for k in range(len(base)):
        precision, pace = sites[block, k, 0], speed * p.slope[k]
        residual_pull = first_pull = splat(0.0)
        for i in range(n):
            residual_pull += design[k, i] * solve[_RIGHT_PULL, i]
            design_pull = base[k, 2] * solve[_RIGHT_PULL, i]
            for j in range(n):
                design_pull += pull[i, j] * design[k, j]
            if i == 0:
                first_pull = precision * design_pull
            else:
                partial.loadings[k, i - 1] += precision * design_pull
        residual_pull *= precision
        pace_pull = residual_pull * (mean_tau - sites[block, k, 1]) - first_pull * p.tau_std[0]
        partial.tau_std[0] -= first_pull * pace
        partial.slope[k] += pace_pull * speed
        speed_pull += pace_pull * p.slope[k]
        mean_tau_pull += residual_pull * pace
        base_pull = base[k, 1] - residual_pull
        partial.intercept[k] += base_pull
        for c in range(d.x.shape[1]):
            partial.loadings[k, n - 1 + c] += base_pull * d.x[block, c]
    return speed_pull, mean_tau_pull


@inline
def _block(d: Any, block: int, log_slope: float) -> Lanes:
    """Do what `d.mode` asks for one block. Returns the pull on the mean log slope."""
    p, partial, live = d.value, d.partial, d.live[block]
    trait, standard, pull, standard_pull = d.trait, d.standard, d.trait_pull, d.standard_pull
    xi_std, tau_std, n = p.xi_std[0], p.tau_std[0], len(trait)
    _gather(d, block)
    mean_xi, mean_tau = _prior_means(d, block)

    prior, site = (1.0 - d.slack[block, 0]) * (1 / (xi_std * xi_std)), d.speed_site[block, 0]
    variance, expected = 1.0 / (site + prior), mean_xi + d.offset[0]
    centre = (d.speed_site[block, 1] - site * log_slope + prior * expected) * variance
    sd = sqrt(variance)
    skewed, stretch, stretch_pull = _skew(d, block, d.staged[0])
    xi = trait[0] = d.staged[0] if d.mode == INVERT else centre + sd * skewed
    speed = exp(xi)
    volume = _factorise(d, block, speed, mean_tau)
    if d.mode == INVERT:
        trait[0] = _unskew(d, block, (xi - centre) / sd)
        _invert(d, block, mean_tau)
    else:
        _place(d, block, mean_tau)
    if d.mode != GRADIENT:
        for j in range(n):
            d.staged[j] = trait[j]
        _scatter(d, block, d.traits)
    if d.mode < DENSITY:
        return splat(0.0)

    standard[0] = (xi - mean_xi) * (1 / xi_std)
    term = log(volume * sd * stretch * (1 / xi_std)) + d.constant[block] - 0.5 * _LOG_2PI * n
    for j in range(n):
        term -= 0.5 * standard[j] * standard[j]
        pull[j], standard_pull[j] = splat(0.0), -standard[j] * live
    d.term[0] = term * live
    speed_pull = _observe(d, block, speed)
    if d.event:
        call(d.event, (d, block))
    if d.mixture:
        call(d.mixture, (d, block))
    if d.mode != GRADIENT:
        d.staged[0] = d.term[0]
        _scatter(d, block, d.log_density)
        return splat(0.0)

    partial.tau_std[0] += pull[1] * standard[1]
    standard_pull[1] += pull[1] * tau_std
    for j in range(2, n):
        standard_pull[j] += pull[j]
    _unsolve(d, live)
    more_speed_pull, mean_tau_pull = _unfactorise(d, block, speed, mean_tau)
    mean_tau_pull += pull[1]

    own_pull = standard_pull[0] * (1 / xi_std)
    xi_pull = pull[0] + own_pull + speed * (speed_pull + more_speed_pull)
    mean_xi_pull = xi_pull * variance * prior - own_pull
    _unoffset(d, block, xi_pull * variance * prior)
    prior_pull = variance * (xi_pull * (expected - 0.5 * (centre + xi)) - 0.5 * live)
    partial.xi_std[0] -= (2 * prior * prior_pull + live) * (1 / xi_std) + own_pull * standard[0]
    partial.tau_mean[0] += mean_tau_pull
    for c in range(d.x.shape[1]):
        partial.xi_effect[c] += mean_xi_pull * d.x[block, c]
        partial.tau_effect[c] += mean_tau_pull * d.x[block, c]
    d.staged[0] = xi_pull * sd * stretch + stretch_pull
    _scatter(d, block, d.z_gradient)
    return -xi_pull * variance * site


@routine(PASS)
def subjects(d: Any) -> float:
    """One pass over all blocks. Returns the sum of the subjects' log densities."""
    p, partial = d.value, d.partial.flat
    log_slope = 0.0
    for k in range(len(p.slope)):
        log_slope += d.speed_weight[k] * math.log(p.slope[k])
        for s in range(len(d.trait) - 2):
            d.design[k, 1 + s] = splat(p.loadings[k, s])
    for i in range(len(partial)):
        partial[i] = splat(0.0)
    result = log_slope_pull = d.term[0] = splat(0.0)
    for block in range(len(d.live)):
        log_slope_pull += _block(d, block, log_slope)
        result += d.term[0]
    if d.mode == GRADIENT:
        for k in range(len(p.slope)):
            d.partial.slope[k] += log_slope_pull * (d.speed_weight[k] / p.slope[k])
        for i in range(len(partial)):
            d.gradient.flat[i] += total(partial[i])
    return total(result)
