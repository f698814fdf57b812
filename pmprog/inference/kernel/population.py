"""The whole log density: population coordinates to parameters, priors, then the subjects.

Each step forward has a `_back` twin that carries the gradient the other way.
"""

import math
from typing import Any

from pmprog.inference.kernel.memory import (
    ABOVE,
    BETWEEN,
    DIAGONAL,
    GRADIENT,
    IDENTITY,
    POSTERIOR,
)
from pmprog.inference.nuts import density_signature
from pmprog.native.compiling import call, inline, routine


@inline
def _softplus(x: float) -> float:
    return math.log1p(math.exp(x)) if x < 0 else x + math.log1p(math.exp(-x))


@inline
def _constrain(m: Any, x: Any) -> float:
    """Undo the whitening and the transforms. Returns the transforms' log Jacobian."""
    whitening, bounds, log_jacobian = m.whitening, m.bounds, 0.0
    for i in range(len(whitening)):
        u, kind, low, high = m.location[i], m.transform[i], bounds[i, 0], bounds[i, 1]
        for j in range(len(whitening)):
            u += whitening[i, j] * x[j]
        if kind == IDENTITY:
            value, slope, bend = u, 1.0, 0.0
        elif kind >= BETWEEN:
            scale = low if kind == DIAGONAL else 1.0
            share = 1 / (1 + math.exp(-u / scale))
            if kind == BETWEEN:
                value, slope = low + (high - low) * share, (high - low) * share * (1 - share)
                bend = 1 - 2 * share
            else:  # `high` is the power of this entry in the volume of the rotations left out
                value, slope = scale * _softplus(u / scale), share
                bend = (1 - share) / scale + high * share / value
                log_jacobian += high * math.log(value)
            log_jacobian += math.log(slope)
        else:
            slope, bend = math.exp(u) * (1.0 if kind == ABOVE else -1.0), 1.0
            value = (low if kind == ABOVE else high) + slope
            log_jacobian += u
        m.subjects.value.flat[m.slot[i]] = value
        m.jacobian[0, i], m.jacobian[1, i] = slope, bend
    return log_jacobian


@inline
def _constrain_back(m: Any, gradient: Any) -> None:
    whitening = m.whitening
    for j in range(len(whitening)):
        gradient[j] = 0.0
    for i in range(len(whitening)):
        pull = m.subjects.gradient.flat[m.slot[i]] * m.jacobian[0, i] + m.jacobian[1, i]
        for j in range(len(whitening)):
            gradient[j] += whitening[i, j] * pull


@inline
def _curves(m: Any, p: Any) -> None:
    """From each logit's log slope and its level at the mean time, to `g` and `v0`."""
    for k in range(len(p.slope)):
        log_slope = p.log_slope[m.speed_of[k]]
        p.slope[k] = math.exp(log_slope)
        intercept = p.level[k] + p.slope[k] * (p.tau_mean[0] - m.subjects.centre[0])
        p.intercept[k], p.g_linear[k], p.log_g[k] = intercept, intercept, -intercept
        p.log_g_mean[k] = m.log_g_std[0] * p.wobble[k] - intercept
        log_metric = 0.0 if m.subjects.linear[k] else 2 * _softplus(intercept) - intercept
        p.log_v0[k] = log_slope - log_metric


@inline
def _curves_back(m: Any, p: Any, g: Any) -> None:
    for k in range(len(p.slope)):
        pull = g.intercept[k] + g.g_linear[k] - g.log_g_mean[k]
        if not m.subjects.linear[k]:
            pull -= g.log_v0[k] * math.tanh(p.intercept[k] / 2)
        g.wobble[k] += m.log_g_std[0] * g.log_g_mean[k]
        g.level[k] += pull
        g.tau_mean[0] += pull * p.slope[k]
        slope_pull = g.slope[k] + pull * (p.tau_mean[0] - m.subjects.centre[0])
        g.log_slope[m.speed_of[k]] += g.log_v0[k] + slope_pull * p.slope[k]


@inline
def _loadings(m: Any, p: Any) -> float:
    """`B(slope) @ [betas, gammas]`, with `betas = axes @ factor`. Returns the slope's length."""
    coefficients, factor, mirror, n = p.coefficients, p.factor, m.mirror, len(p.slope)
    for i in range(n - 1):
        for s in range(factor.shape[1]):
            beta = 0.0
            for j in range(n - 1):
                beta += m.axes[i, j] * factor[j, s]
            coefficients[i, s] = beta
    square = 0.0
    for k in range(n):
        square += p.slope[k] * p.slope[k]
    for k in range(n):
        mirror[0, k], mirror[1, k] = p.slope[k] / math.sqrt(square) + (k == 0), 0.0
    for c in range(coefficients.shape[1]):
        along = 0.0
        for k in range(1, n):
            along += mirror[0, k] * coefficients[k - 1, c]
        p.loadings[0, c] = -along
        for k in range(1, n):
            p.loadings[k, c] = coefficients[k - 1, c] - mirror[0, k] * along / mirror[0, 0]
    return math.sqrt(square)


@inline
def _loadings_back(m: Any, p: Any, g: Any, length: float) -> None:
    coefficients, mirror, n = p.coefficients, m.mirror, len(p.slope)
    for c in range(coefficients.shape[1]):
        along, pull = -p.loadings[0, c] / mirror[0, 0], 0.0
        for k in range(n):
            pull += mirror[0, k] * g.loadings[k, c] / mirror[0, 0]
        mirror[1, 0] += along * (pull - g.loadings[0, c])
        for k in range(1, n):
            g.coefficients[k - 1, c] += g.loadings[k, c] - mirror[0, k] * pull
            mirror[1, k] -= along * g.loadings[k, c] + pull * coefficients[k - 1, c]
    radial = 0.0
    for k in range(n):
        radial += mirror[1, k] * p.slope[k] / (length * length)
    for k in range(n):
        g.slope[k] += (mirror[1, k] - radial * p.slope[k]) / length
    for i in range(n - 1):
        for s in range(p.factor.shape[1]):
            for j in range(n - 1):
                g.factor[j, s] += m.axes[i, j] * g.coefficients[i, s]


@inline
def _cutpoints(m: Any, p: Any) -> None:
    for k in range(len(m.cuts)):
        cut = 0.0
        for i in range(1, m.cuts[k]):
            cut -= p.cut_gaps[k, i - 1] * (1 - i / m.cuts[k])
        p.cutpoints[k, 0] = cut
        for i in range(1, m.cuts[k]):
            p.cutpoints[k, i] = p.cutpoints[k, i - 1] + p.cut_gaps[k, i - 1]


@inline
def _cutpoints_back(m: Any, g: Any) -> None:
    for k in range(len(m.cuts)):
        for i in range(m.cuts[k] - 1, 0, -1):
            g.cutpoints[k, i - 1] += g.cutpoints[k, i]
        for i in range(1, m.cuts[k]):
            g.cut_gaps[k, i - 1] += g.cutpoints[k, i] - g.cutpoints[k, 0] * (1 - i / m.cuts[k])


@inline
def _offsets(p: Any) -> None:
    """The subtypes' shares, and their offsets with a share-weighted mean of zero."""
    shares, mass = p.subtype_share, 0.0
    for c in range(len(shares)):
        mass += math.exp(p.subtype_logit[c])
    for c in range(len(shares)):
        shares[c] = math.exp(p.subtype_logit[c]) / mass
    for j in range(p.offsets.shape[1]):
        mean = 0.0
        for c in range(len(shares)):
            mean += shares[c] * p.raw_offsets[c, j]
        for c in range(len(shares)):
            p.offsets[c, j] = p.raw_offsets[c, j] - mean


@inline
def _offsets_back(p: Any, g: Any) -> None:
    shares, mean_pull = p.subtype_share, 0.0
    for j in range(p.offsets.shape[1]):
        pull = 0.0
        for c in range(len(shares)):
            pull += g.offsets[c, j]
        for c in range(len(shares)):
            g.raw_offsets[c, j] += g.offsets[c, j] - shares[c] * pull
            g.subtype_share[c] -= p.raw_offsets[c, j] * pull
    for c in range(len(shares)):
        mean_pull += shares[c] * g.subtype_share[c]
    for c in range(len(shares)):
        g.subtype_logit[c] += shares[c] * (g.subtype_share[c] - mean_pull)


@inline
def _priors(m: Any, p: Any, g: Any) -> float:
    result = 0.0
    for i in range(len(m.prior_slot)):
        slot, mu, sigma = m.prior_slot[i], m.prior[i, 0], m.prior[i, 1]
        value = math.log(p.flat[slot]) if m.prior[i, 2] else p.flat[slot]
        z = (value - mu) / sigma
        result -= 0.5 * z * z + m.prior[i, 2] * value
        g.flat[slot] -= (z / sigma + 1) / p.flat[slot] if m.prior[i, 2] else z / sigma
    return result + (call(m.other_priors, (m,)) if m.other_priors else 0.0)


@routine(density_signature(POSTERIOR))
def posterior(n: int, x: Any, gradient: Any, result: Any, m: Any) -> int:
    """`x` is the whitened population coordinates, then each subject's `z`."""
    d, first = m.subjects, len(m.slot)
    p, g, z = d.value, d.gradient, d.flat_z
    for i in range(len(g.flat)):
        g.flat[i] = 0.0
    for i in range(len(z)):
        z[i] = x[first + i]
    value = _constrain(m, x)
    _curves(m, p)
    length = _loadings(m, p)
    _cutpoints(m, p)
    _offsets(p)
    value += call(m.subjects_routine, (d,))
    if d.mode != GRADIENT:
        return 0

    result[0] = value + _priors(m, p, g)
    _offsets_back(p, g)
    _cutpoints_back(m, g)
    _loadings_back(m, p, g, length)
    _curves_back(m, p, g)
    _constrain_back(m, gradient)
    size = 0.0
    for i in range(len(z)):
        gradient[first + i] = d.flat_z_gradient[i]
    for i in range(first + len(z)):
        size += gradient[i] * gradient[i]
    return 0 if abs(result[0]) + size < math.inf else 1
