"""Where each parameter lives in the kernel's flat array."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from pmprog.inference.kernel.memory import PRIVATE, SHARED
from pmprog.model.spec import Spec

type State = dict[str, np.ndarray]
"""Arrays by variable name, with the same leading axes, such as (draw,) or (chain, draw)."""


class Slots:
    """`index[name]` has a variable's shape and holds its positions in the flat array."""

    def __init__(self, spec: Spec) -> None:
        size = {name: len(labels) for name, labels in spec.coords.items()}
        k, s, c, m = (size[name] for name in ("feature", "source", "covariate", "subtype"))
        shapes: dict[str, tuple[int, ...]] = {
            **dict.fromkeys(SHARED | PRIVATE, (k,)),
            **dict.fromkeys(("tau_mean", "tau_std", "xi_std"), (1,)),
            **dict.fromkeys(("tau_effect", "xi_effect"), (c,)),
            **dict.fromkeys(("subtype_share", "subtype_logit"), (m,)),
            **dict.fromkeys(("offsets", "raw_offsets"), (m, 2 + s)),
            "loadings": (k, s + c),
            "coefficients": (k - 1, s + c),
            "factor": (k - 1, s),
            "cutpoints": (k, spec.n_gaps + 1),
            "cut_gaps": (k, spec.n_gaps),
            "hazard": (size["cause"], 4 + s + c),
            "log_slope": (spec.speed_of.max() + 1,),
        }
        ends = np.cumsum([math.prod(shape) for shape in shapes.values()]).tolist()
        self.size, self.n_shared = ends[-1], ends[len(SHARED) - 1]
        self._parts = {
            name: (slice(end - math.prod(shape), end), shape)
            for (name, shape), end in zip(shapes.items(), ends, strict=True)
        }
        at = self.views(np.arange(self.size), self._parts)
        self.index: State = {name: at[name] for name in at if at[name].ndim == 1}
        self.index |= {name: at[name].reshape(()) for name in ("tau_mean", "tau_std", "xi_std")}
        self.index |= {name: at[name] for name in ("factor", "cutpoints", "cut_gaps")}
        self.index["log_speed"] = at["log_slope"][:1].reshape(())
        self.index["log_v0_linear"] = at["log_v0"]
        for whole, start, names in (
            ("loadings", 0, ("source_loadings", "covariate_loadings")),
            ("coefficients", 0, ("betas", "gammas")),
            ("hazard", 4, ("hazard_sources", "hazard_effect")),
        ):
            self.index |= zip(names, np.split(at[whole][:, start:], [s], axis=1), strict=True)
        for column, name in enumerate(("log_rate", "time", "rt", "xi")):
            self.index[f"hazard_{name}"] = at["hazard"][:, column]
        for whole, suffix in (("offsets", ""), ("raw_offsets", "_raw")):
            for name, part in (("xi", 0), ("tau", 1), ("sources", slice(2, None))):
                self.index[f"subtype_{name}{suffix}"] = at[whole][:, part]

    def views(self, flat: np.ndarray, names: Iterable[str]) -> State:
        """The kernel's arrays, as views of `flat`."""
        parts = {name: self._parts[name] for name in names}
        return {n: flat[at].reshape(*shape, *flat.shape[1:]) for n, (at, shape) in parts.items()}

    def unpack(self, flat: np.ndarray) -> State:
        """Every variable that is not empty, from rows of the flat array."""
        return {name: flat[..., at] for name, at in self.index.items() if at.size}

    def pack(self, state: Mapping[str, np.ndarray]) -> np.ndarray:
        """The inverse of `unpack`. What `state` lacks, or has as NaN, is zero."""
        flat = np.zeros((*np.shape(state["tau_mean"]), self.size))
        for name in sorted(self.index.keys() & state.keys()):
            flat[..., self.index[name]] = state[name]
        return np.nan_to_num(flat, copy=False)
