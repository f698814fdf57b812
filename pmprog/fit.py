"""A fitted model as users meet it, made from the sampler's draws or from a file's groups."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import xarray as xr

from pmprog.inference.diagnostics import Diagnostics
from pmprog.model.composition import define
from pmprog.model.preparation import Prepared
from pmprog.model.term import Term
from pmprog.results import groups
from pmprog.results.fit import Results
from pmprog.results.leaspy_export import to_leaspy
from pmprog.results.migration import migrate
from pmprog.results.saved_terms import saved_spec
from pmprog.writing import PathLike

if TYPE_CHECKING:
    from pmprog.inference.edits import EditedGraph
    from pmprog.inference.engine import Sample


class Fit(Results):
    """The posterior of a progression model. Get one from `fit`, `load` or `from_leaspy`.

    Attributes:
        idata: An ArviZ `DataTree`.
        diagnostics: The convergence verdict; None for a model imported from Leaspy.
        spec: The model as the data settled it: scales, families, priors and time axis.
        notes: What reading the training table left out or blanked.
    """

    def report(self, path: PathLike) -> None:
        """One self-contained HTML page."""
        from pmprog.report.page import write_report

        write_report(self, path)

    def to_leaspy(self, path: PathLike) -> None:
        """A Leaspy 2 JSON model with central values of the parameters, on the 0 to 1 scale."""
        to_leaspy(self, path)


def assemble(prepared: Prepared, sample: "Sample", edited: "EditedGraph | None") -> Fit:
    spec, cohort, notes, anchors = prepared
    constants = groups.constant_data(spec, cohort)
    constants.update({name: ("subject", anchors[name].to_numpy()) for name in anchors.columns[1:]})
    posterior = groups.posterior(spec, sample.variables, sample.traits, cohort.ids)
    if edited and (edited.edit.changed or edited.edit.variables):
        spec = replace(spec, edit=edited.edit)
        posterior.update(edited.new_variables(sample.variables, sample.traits, sample.added))
        posterior = posterior[groups.arviz_order(posterior)]
    data = {
        "posterior": posterior,
        "sample_stats": groups.sample_stats(sample.stats),
        "observed_data": groups.observed_data(spec, cohort),
        "constant_data": constants,
    }
    return Fit(spec, data, sample.diagnostics, notes)


def restore(
    data: Mapping[str, xr.Dataset], settings: Mapping[str, Any], terms: Sequence[Term]
) -> Fit:
    """The inverse of `save` and `publish`."""
    spec = saved_spec(settings, terms)
    verdict = settings["diagnostics"] and Diagnostics(**settings["diagnostics"])
    if verdict:
        verdict = replace(verdict, advice=define(spec).advice(verdict.worst))
    return Fit(spec, migrate(spec, data), verdict, settings["notes"])
