"""The subjects' compiled functions, bound to one cohort and its current sites."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from pmprog.compile.expressions import FEATURE, SUBJECT
from pmprog.compile.functions import Call, Function
from pmprog.compile.layout import Blocks, Data
from pmprog.data.cohort import Cohort
from pmprog.inference.slots import Slots
from pmprog.inference.subject_coordinates import (
    INFORMATION,
    OWN_SITE,
    logit_site,
    subject_coordinates,
)
from pmprog.model.declarations import Values
from pmprog.model.definition import Definition, visit_data

NO_SKEW = {"shift": 0.0, "slope": 1.0, "bend": 0.0, "knee": 0.0}


class Sites:
    """The sites by name, both by subject and in lanes. All chains share them."""

    def __init__(self, model: Definition, blocks: Blocks, usual_visit: Mapping[str, float]) -> None:
        self._coordinates, self._blocks = subject_coordinates(model), blocks
        self.by_subject: Values = {}
        self.in_lanes: Values = {}
        self.sums: Values = {}
        """What the logits' sites were last made from."""
        n, k = len(blocks.position), len(model.coords[FEATURE])
        parts = {"precision": 0.0, "logit": 0.0, **usual_visit}
        self.set_logits({part: np.full((n, k), value) for part, value in parts.items()})
        self.set_own(dict.fromkeys(OWN_SITE, 0.0) | NO_SKEW)
        if model.mixture:
            classes = len(model.coords[model.mixture.dim])
            self.set_membership(np.full((n, classes), 1 / classes))

    def _set(self, name: str, values: np.ndarray, lanes: np.ndarray) -> None:
        self.by_subject[name] = values
        self.in_lanes.setdefault(name, lanes)[...] = lanes

    def set_logits(self, parts: Mapping[str, np.ndarray]) -> None:
        """Each part is (subject, feature)."""
        for part, values in parts.items():
            self._set(logit_site(part).detail.name, values, self._blocks.to_lanes(values))
        information = parts["precision"].sum(0) + 1e-9
        self._set(INFORMATION.detail.name, *[information / information.sum()] * 2)

    def set_own(self, parts: Mapping[str, np.ndarray | float]) -> None:
        """Each part broadcasts to (subject, entry of the traits that have their own sites)."""
        slots = self._coordinates.own_slots
        for part, values in parts.items():
            full = np.broadcast_to(values, (len(self._blocks.position), slots.size))
            for name, own in slots.views(full).items():
                self._set(f"{part} of {name}", own, self._blocks.to_lanes(own))

    def set_membership(self, chances: np.ndarray) -> None:
        self._set("membership", chances, self._blocks.to_lanes(chances))


class SubjectDensity:
    """Passes over all subjects, at one flat row of the population's variables at a time."""

    def __init__(
        self,
        model: Definition,
        cohort: Cohort,
        constants: Mapping[str, np.ndarray] = {},
        lengths: Mapping[str, int] = {},
    ) -> None:
        """`constants` and `lengths` are for other formulas that are to run on the same data."""
        self.model, self.coordinates = model, subject_coordinates(model)
        self.slots = Slots.of(model)
        self.shape = len(cohort), self.coordinates.trait_slots.size
        self.blocks = Blocks(cohort.counts, in_order=bool(model.states))
        self.subject_data = {x.detail.name: read(cohort) for x, read in model.subject_data.items()}
        self.usual_visit = {
            x.detail.name: np.nansum(values) / max(np.isfinite(values).sum(), 1)
            for x, values in visit_data(cohort.time, cohort.columns).items()
        }
        """The mean time and columns, where a site with no data stands."""
        self.sites = Sites(model, self.blocks, self.usual_visit)

        arrays = {name: constant.array for name, constant in model.constants.items()}
        arrays |= {**self.subject_data, **self.coordinates.constants, **constants}
        sizes, cells = {**self.coordinates.lengths, **lengths, SUBJECT: len(cohort)}, {}
        for x in model.subject_data:
            sizes |= zip(x.detail.axes, arrays[x.detail.name].shape, strict=True)
        for group in self.coordinates.groups:
            cells[group.dim], values = group.data(cohort)
            arrays |= values
        self.data = Data(arrays, sizes, cells, self.blocks)

        # What the passes read and write.
        self.flat = np.zeros(self.slots.size)
        self.z, self.traits, self.z_gradient = (self.blocks.zeros(self.shape[1]) for _ in range(3))
        self.log_density = self.blocks.zeros()

    @property
    def variables(self) -> Values:
        """The arrays that the passes read, by their symbols' names."""
        arrays = self.slots.views(self.flat) | self.sites.in_lanes
        arrays |= self.coordinates.z_slots.lane_views(self.z)
        return arrays | self.coordinates.trait_slots.lane_views(self.traits)

    def _bound(self, function: Function, outputs: Mapping[str, np.ndarray]) -> Call:
        return Call(function, self.data, self.variables, outputs)

    @cached_property
    def density_call(self) -> Call:
        """From `flat` and `z`, it fills `traits` and `log_density`."""
        outputs = self.coordinates.trait_slots.lane_views(self.traits)
        return self._bound(
            self.coordinates.density_function, outputs | {"log density": self.log_density}
        )

    @cached_property
    def gradient_call(self) -> Call:
        outputs = self.coordinates.z_slots.lane_views(self.z_gradient)
        return self._bound(self.coordinates.gradient_function, outputs)

    @cached_property
    def _inverse_call(self) -> Call:
        outputs = self.coordinates.z_slots.lane_views(self.z)
        return self._bound(self.coordinates.inverse_function, outputs)

    @cached_property
    def _site_call(self) -> Call:
        function = self.coordinates.site_function
        outputs = {
            name: self.blocks.zeros(*self.model.shape(axes[1:]))
            for name, axes in function.axes.items()
        }
        return self._bound(function, outputs)

    def density(self, flat: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each subject's traits, and the log density of their `z`."""
        self.flat[:] = flat[: self.slots.size]
        self.blocks.fill(self.z, z)
        self.density_call()
        return self.blocks.from_lanes(self.traits), self.blocks.from_lanes(self.log_density)

    def z_of(self, flat: np.ndarray, traits: np.ndarray) -> np.ndarray:
        self.flat[:] = flat[: self.slots.size]
        self.blocks.fill(self.traits, traits)
        self._inverse_call()
        return self.blocks.from_lanes(self.z)

    def site_sums(self, flats: np.ndarray, zs: np.ndarray) -> Values:
        """The mean of `site_function`'s results over these draws."""
        sums = {name: np.zeros_like(x) for name, x in self._site_call.outputs.items()}
        for flat, z in zip(flats, zs, strict=True):
            self.flat[:] = flat[: self.slots.size]
            self.blocks.fill(self.z, z)
            for name, values in self._site_call().items():
                sums[name] += values
        return {name: self.blocks.from_lanes(x) / len(zs) for name, x in sums.items()}
