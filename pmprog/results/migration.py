"""Bringing the groups of a file in an earlier format up to date."""

from collections.abc import Mapping

import xarray as xr

from pmprog.model.composition import define
from pmprog.model.spec import Spec
from pmprog.results.groups import ordered


def migrate(spec: Spec, data: Mapping[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """Before version 3 a line took the shared speed, so its own was not among the variables."""
    posterior = data["posterior"]
    if "log_v0_linear" in define(spec).parameters and "log_v0_linear" not in posterior:
        lines = xr.DataArray(spec.linear, dims="feature")
        posterior = posterior.assign(log_v0_linear=posterior["log_v0"].where(lines))
    groups = {**data, "posterior": posterior}
    return {n: ordered(x) if n in ("posterior", "prior") else x for n, x in groups.items()}
