"""A yes or a no, with the curve as the chance of a yes."""

from pmprog.compile.expressions import Expr
from pmprog.data.outcomes import Outcome
from pmprog.model.curves import flattening, log_odds, sigmoid
from pmprog.model.families.family import Family, Own, Widened, squared_score


def _widened(o: Outcome, logit: Expr, p: Own, y: Expr, variance: Expr) -> Widened:
    flatter = flattening(variance)
    mean = sigmoid(flatter * logit)
    return Widened(flatter * logit, p, flatter * (y - mean), flatter**2 * mean * (1 - mean))


FAMILY = Family(
    distribution=lambda o, logit, p: ("Bernoulli", {"logit_p": logit}),
    mean=lambda o, logit, p: sigmoid(logit),
    sample=lambda o, logit, p, rng: 1.0 * (rng.random(logit.shape) < sigmoid(logit)),
    misfit=lambda o, logit, p, y: squared_score(sigmoid((2 * y - 1) * logit)),
    widened=_widened,
    link=lambda o, curve: log_odds(curve),
    noise_share=0.3,
    discrete=True,
)
