"""The coordinates of a subject's time shift and sources, which are normal given the speeds.

Sites times prior give that normal, and its Cholesky factor standardises them.
"""

from typing import Any

from pmprog.inference.kernel.memory import LEVEL, LEVEL_PULL, PACE, PACE_PULL, RESIDUAL
from pmprog.native.compiling import inline
from pmprog.native.lanes import Lanes, splat, sqrt

_MEAN, _INVERSE_DIAGONAL, RIGHT_PULL = SOLVE_ROWS = range(3)


@inline
def factorise(d: Any, block: int, mean_tau: Lanes) -> Lanes:
    """The normal of `tau` and the sources given `xi` and the sites. Returns its volume."""
    p, sites, base, design, factor, solve = d.value, d.sites, d.base, d.design, d.factor, d.solve
    n = len(factor)
    for k in range(len(base)):
        pace, elapsed = base[k, PACE], sites[block, k, 1] - mean_tau
        base[k, RESIDUAL] = sites[block, k, 2] - base[k, LEVEL] - pace * elapsed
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
            right += sites[block, k, 0] * design[k, i] * base[k, RESIDUAL]
        for m in range(i):
            right -= factor[i, m] * solve[_MEAN, m]
        solve[_MEAN, i] = right * solve[_INVERSE_DIAGONAL, i]
        volume *= solve[_INVERSE_DIAGONAL, i]
    return volume


@inline
def place(d: Any, block: int, mean_tau: Lanes) -> None:
    """`tau` and the sources from their working coordinates."""
    factor, solve, standard = d.factor, d.solve, d.standard
    for i in range(len(factor) - 1, -1, -1):
        value = solve[_MEAN, i] + d.staged[1 + i]
        for j in range(i + 1, len(factor)):
            value -= factor[j, i] * standard[1 + j]
        standard[1 + i] = d.trait[1 + i] = value * solve[_INVERSE_DIAGONAL, i]
    d.trait[1] = mean_tau + d.value.tau_std[0] * standard[1]


@inline
def invert(d: Any, block: int, mean_tau: Lanes) -> None:
    """The inverse of `place`, from the traits that were gathered in place of `z`."""
    factor, solve = d.factor, d.solve
    d.staged[1] = (d.staged[1] - mean_tau) / d.value.tau_std[0]
    for i in range(len(factor)):
        z = -solve[_MEAN, i]
        for j in range(i, len(factor)):
            z += factor[j, i] * d.staged[1 + j]
        d.trait[1 + i] = z


@inline
def unsolve(d: Any, live: Lanes) -> None:
    """Carry `standard_pull` back through `place` and the Cholesky factorisation.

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
            value -= factor[j, i] * solve[RIGHT_PULL, j]
        right = solve[RIGHT_PULL, i] = value * solve[_INVERSE_DIAGONAL, i]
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
def unfactorise(d: Any, block: int, mean_tau: Lanes) -> Lanes:
    """Carry the pulls on the design and residuals to the parameters, paces and mean of `tau`."""
    p, partial, sites, design, base = d.value, d.partial, d.sites, d.design, d.base
    pull, solve, n = d.factor_pull, d.solve, len(d.factor)
    mean_tau_pull = splat(0.0)
    for k in range(len(base)):
        precision, pace = sites[block, k, 0], base[k, PACE]
        residual_pull = first_pull = splat(0.0)
        for i in range(n):
            residual_pull += design[k, i] * solve[RIGHT_PULL, i]
            design_pull = base[k, RESIDUAL] * solve[RIGHT_PULL, i]
            for j in range(n):
                design_pull += pull[i, j] * design[k, j]
            if i == 0:
                first_pull = precision * design_pull
            else:
                partial.loadings[k, i - 1] += precision * design_pull
        residual_pull *= precision
        pace_pull = residual_pull * (mean_tau - sites[block, k, 1]) - first_pull * p.tau_std[0]
        partial.tau_std[0] -= first_pull * pace
        base[k, PACE_PULL] += pace_pull * pace
        mean_tau_pull += residual_pull * pace
        base_pull = base[k, LEVEL_PULL] - residual_pull
        partial.intercept[k] += base_pull
        for c in range(d.x.shape[1]):
            partial.loadings[k, n - 1 + c] += base_pull * d.x[block, c]
    return mean_tau_pull
