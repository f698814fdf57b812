"""The mixture of subtypes, as a factor on the standard normal prior of one block's traits."""

from typing import Any

from pmprog.inference.kernel.memory import BLOCK, SITES
from pmprog.native.compiling import inline, routine
from pmprog.native.lanes import splat, where_less
from pmprog.native.special import exp, log


@inline
def _sharpness(p: Any, trait: int) -> float:
    return 1 / p.xi_std[0] if trait == 0 else 1 / p.tau_std[0] if trait == 1 else 1.0


@routine(BLOCK)
def mixture(d: Any, block: int) -> float:
    p, partial, standard, odds, live = d.value, d.partial, d.standard, d.spare, d.live[block]
    top = splat(-1e300)
    for c in range(len(p.offsets)):
        value = splat(0.0)
        for j in range(len(standard)):
            offset = p.offsets[c, j] * _sharpness(p, j)
            value += offset * (standard[j] - 0.5 * offset)
        odds[0, c] = value
        top = where_less(top, value, value, top)
    mass = splat(0.0)
    for c in range(len(p.offsets)):
        odds[0, c] = exp(odds[0, c] - top)
        mass += odds[0, c] * p.subtype_share[c]
    d.term[0] += (top + log(mass)) * live

    for c in range(len(p.offsets)):
        share_pull = odds[0, c] * live / mass
        partial.subtype_share[c] += share_pull
        membership = share_pull * p.subtype_share[c]
        if d.mode == SITES:
            d.membership_sums[block, c] += membership
        for j in range(len(standard)):
            offset = p.offsets[c, j] * _sharpness(p, j)
            d.standard_pull[j] += membership * offset
            offset_pull = membership * (standard[j] - offset) * _sharpness(p, j)
            partial.offsets[c, j] += offset_pull
            if j == 0:
                partial.xi_std[0] -= offset_pull * offset
            elif j == 1:
                partial.tau_std[0] -= offset_pull * offset
    return 0.0
