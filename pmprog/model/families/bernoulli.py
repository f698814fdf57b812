"""A yes or a no, with the curve as the chance of a yes."""

from pmprog.model.curves import log_odds, sigmoid
from pmprog.model.families.family import Family, squared_score

FAMILY = Family(
    distribution=lambda o, logit, p: ("Bernoulli", {"logit_p": logit}),
    mean=lambda o, logit, p: sigmoid(logit),
    sample=lambda o, logit, p, rng: 1.0 * (rng.random(logit.shape) < sigmoid(logit)),
    misfit=lambda o, logit, p, y: squared_score(sigmoid((2 * y - 1) * logit)),
    link=lambda o, curve: log_odds(curve),
    discrete=True,
)
