"""The population priors, as the kernel takes them."""

import ctypes
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pmprog.inference.slots import Slots
from pmprog.model.parameters import Parameter
from pmprog.native.bundle import Bundle

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)


class Priors:
    """Normal and log-normal priors, which include every default, are rows of a table.

    For any other the kernel calls back into PyMC's own density, compiled for the purpose.
    """

    def __init__(self, table: Mapping[str, Parameter], slots: Slots) -> None:
        rows = [(slot, 0.0, 1.0, 0.0) for slot in slots.index["wobble"]]
        others = {}
        for name, parameter in table.items():
            if gaussian := parameter.prior.gaussian:
                is_log = parameter.prior.distribution == "LogNormal"
                columns = np.broadcast_arrays(slots.index[name], *gaussian, is_log)
                rows += zip(*(column[parameter.used] for column in columns), strict=True)
            else:
                others[name] = parameter
        self._rows = np.array(rows, dtype=float)
        self._others = _compile(others, slots) if others else None
        self._lock = threading.Lock()
        self._callbacks: list[Any] = []

    def fields(self, workspace: Bundle) -> dict[str, Any]:
        """The fields of `POSTERIOR` that hold the priors, for one workspace."""
        address = 0
        if others := self._others:
            value, gradient = workspace["value"]["flat"], workspace["gradient"]["flat"]

            def add(_: int) -> float:
                with self._lock:
                    log_density, slope = others(value)
                    gradient[:] += slope
                    return float(log_density)

            self._callbacks.append(_CALLBACK(add))
            address = ctypes.cast(self._callbacks[-1], ctypes.c_void_p).value or 0
        return {"prior_slot": self._rows[:, 0], "prior": self._rows[:, 1:], "other_priors": address}


def _compile(table: Mapping[str, Parameter], slots: Slots) -> Callable[[np.ndarray], Any]:
    import pymc as pm
    import pytensor.tensor as pt

    from pmprog.model.graph import prior_distribution

    flat, terms = pt.vector("flat"), []
    for name, parameter in table.items():
        values = pt.where(
            parameter.used, flat[slots.index[name]], parameter.inside(parameter.start)
        )
        terms.append(pm.logp(prior_distribution(parameter), values).sum())
    log_density = pt.sum(terms)
    return pm.compile([flat], [log_density, pt.grad(log_density, flat)], trust_input=True)
