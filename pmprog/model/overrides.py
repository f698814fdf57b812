"""Users' priors in place of the defaults, and what they may not change."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pmprog.errors import InputError
from pmprog.model import truncation
from pmprog.model.definition import Definition
from pmprog.model.priors import Prior


def prior_table(model: Definition) -> dict[str, Prior]:
    """The priors that users can set."""
    return {name: p.prior for name, p in model.parameters.items() if not p.around}


def _check(model: Definition, name: str) -> None:
    parameter = model.parameters[name]
    prior, shape = parameter.prior, parameter.used.shape
    for key, value in prior.parameters.items():
        if value.shape not in ((), shape[-1:], shape):
            raise InputError(
                f"The prior on {name} has {key} of shape {value.shape}; it needs one number or "
                f"shape {shape}, for {parameter.dims}."
            )
    lower, upper = parameter.bounds
    uniform = all(np.ptp(value) == 0 for value in prior.parameters.values())
    centred = prior.distribution == "Normal" and not np.any(prior.parameters.get("mu", 0))
    if model.rotation and model.rotation.dim in parameter.dims and not (centred and uniform):
        raise InputError(
            f"Only the scale of the prior on {name} can change, as in Prior('Normal', sigma=2): "
            "the sampler relies on that prior being the same in every direction."
        )
    if model.mixture and model.mixture.dim in parameter.dims and not uniform:
        raise InputError(f"The prior on {name} must be the same for every {model.mixture.dim}.")
    if name in model.replaced and np.isfinite([lower, upper]).any():
        raise InputError(f"The prior on {name} must allow every real number, as Normal does.")
    is_cut = truncation.is_truncated(prior, (lower, upper))
    if (lower >= upper).any() or (is_cut and not truncation.mass(prior, lower, upper).all()):
        raise InputError(f"The prior on {name} allows no possible value.")


def with_overrides(model: Definition, priors: Mapping[str, Prior]) -> Definition:
    allowed = prior_table(model)
    if unknown := [name for name in priors if name not in allowed]:
        raise InputError(
            f"This model has no prior named {unknown[0]!r}. It has {', '.join(allowed)}, and "
            "log_g_std, which is a number."
        )
    changed = {name: replace(model.parameters[name], override=p) for name, p in priors.items()}
    model = replace(model, parameters=model.parameters | changed)
    for name in priors:
        _check(model, name)
    return model
