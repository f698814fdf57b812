"""Between the kernel's flat parameters and the variables that users see."""

import numpy as np

from pmprog.inference.slots import Slots, State
from pmprog.model import curves
from pmprog.model.parameters import parameters
from pmprog.model.spec import Spec

_DERIVED = {
    **dict.fromkeys(("log_g_mean", "log_g", "g", "log_v0", "v0", "noise_std"), ("feature",)),
    "mixing_matrix": ("source", "feature"),
    "shift_effect": ("covariate", "feature"),
    "cutpoints": ("feature", "cut"),
    **dict.fromkeys(("subtype_share", "subtype_tau", "subtype_xi"), ("subtype",)),
    "subtype_sources": ("subtype", "source"),
}
_LOADINGS = {"mixing_matrix": "source_loadings", "shift_effect": "covariate_loadings"}


def dimensions(spec: Spec) -> dict[str, tuple[str, ...]]:
    """Every population variable of this model, free or derived, with its dimensions."""
    coords, free = spec.coords, {name: p.dims for name, p in parameters(spec).items()}
    derived = {name: dims for name, dims in _DERIVED.items() if all(coords[dim] for dim in dims)}
    return dict.fromkeys(("tau_mean", "tau_std", "xi_std"), ()) | derived | free


def logit_scale(spec: Spec, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's metric and intercept."""
    positive = np.where(spec.linear, 1.0, g)
    metric = np.where(spec.linear, 1.0, curves.metric(positive))
    return metric, np.where(spec.linear, g, -np.log(positive))


def to_variables(spec: Spec, slots: Slots, flats: np.ndarray) -> State:
    """The variables of `dimensions`, with NaN in the entries that do not apply."""
    state = slots.unpack(flats)
    state["g"] = np.where(spec.linear, state["intercept"], np.exp(state["log_g"]))
    state["v0"] = np.exp(state["log_v0"])
    metric = logit_scale(spec, state["g"])[0]
    for name, loadings in _LOADINGS.items():
        if loadings in state:
            state[name] = np.swapaxes(state[loadings] / metric[..., None], -1, -2)
    cuts = [outcome.n_cuts for outcome in spec.outcomes]
    used = {
        **dict.fromkeys(("log_g", "log_g_mean"), ~spec.linear),
        "noise_std": np.zeros(len(cuts), bool),
        "cutpoints": np.greater.outer(cuts, range(spec.n_gaps + 1)),
        **{name: parameter.used for name, parameter in parameters(spec).items()},
    }
    return {name: np.where(used.get(name, True), state[name], np.nan) for name in dimensions(spec)}


def to_flats(spec: Spec, slots: Slots, variables: State) -> np.ndarray:
    """The part of the flat parameters that subjects see."""
    metric, intercept = logit_scale(spec, variables["g"])
    state = variables | {"slope": metric * variables["v0"], "intercept": intercept}
    for name, loadings in _LOADINGS.items():
        if name in variables:
            state[loadings] = np.swapaxes(variables[name], -1, -2) * metric[..., None]
    return slots.pack(state)
