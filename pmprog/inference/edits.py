"""Sampling a `pymc.Model` that a user has edited.

Its log density is the unedited model's, which the generated code computes, plus a correction: the
factors that only the edited model has, less those that it has lost or changed. PyTensor compiles
the correction, so an edit costs as much as what it touches.
"""

import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.model.transform.conditioning import remove_value_transforms
from pymc.model.transform.optimization import freeze_dims_and_data
from pytensor.graph.basic import equal_computations
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors

from pmprog.compile.expressions import SUBJECT
from pmprog.data.cohort import Cohort
from pmprog.errors import InputError
from pmprog.inference import symmetry
from pmprog.inference.slots import Slots
from pmprog.model.composition import define
from pmprog.model.declarations import Values
from pmprog.model.definition import Definition
from pmprog.model.edit import Edit
from pmprog.model.graph import build_graph
from pmprog.model.spec import Spec

_USE_A_TERM = "Write the change as a pmprog.Term, or sample this graph with pm.sample."


def _check(graph: Any, cohort: Cohort) -> None:
    if not isinstance(graph, pm.Model):
        raise InputError(f"graph must be a pymc.Model from build_model; got {graph!r}.")
    if list(graph.coords.get(SUBJECT) or ()) != list(cohort.ids):
        raise InputError(
            "This graph has other subjects than these visits. Use model.build_model(visits)."
        )
    if discrete := graph.discrete_value_vars:
        raise InputError(
            f"The graph's {discrete[0].name!r} is discrete, and NUTS cannot sample that. Sum it "
            "out, as pm.Mixture does."
        )


def _is_random(graph: pm.Model, name: str) -> bool:
    return bool(set(ancestors([graph[name]])) & set(graph.basic_RVs))


def _pinned(graph: pm.Model, base: pm.Model, model: Definition) -> Values:
    """The parameters that the edit holds at a value, as `pm.do` does."""
    symmetric, pinned = {s.dim for s in (model.rotation, model.mixture) if s}, {}
    free = {rv.name: rv for rv in graph.free_RVs}
    for name in model.derived.keys() & graph.named_vars.keys():
        behind = model.parameters_behind([model.scope[name]])
        if behind and behind <= free.keys() and not _is_random(graph, name):
            raise InputError(
                f"The graph holds {name!r} at a value, but that follows from "
                f"{', '.join(sorted(behind))}. Hold those, or give them narrow priors."
            )
    for rv in base.free_RVs:
        name = rv.name
        if name in free:
            if free[name].ndim != rv.ndim or (free[name].shape.eval() != rv.shape.eval()).any():
                raise InputError(f"The graph's {name!r} has another shape than this model's.")
            continue
        if name not in graph.named_vars:
            raise InputError(
                f"The graph has no {name!r}. Make it with this model's build_model, and keep its "
                f"variables. {_USE_A_TERM}"
            )
        plain = name in model.parameters and name not in model.replaced
        if _is_random(graph, name) or not plain or symmetric & set(model.parameters[name].dims):
            raise InputError(
                f"The graph no longer has {name!r} as a free variable, and the sampler's "
                f"coordinates need it. A narrow prior on it does much the same. {_USE_A_TERM}"
            )
        pinned[name] = np.asarray(graph[name].eval(), float)
    return pinned


def _on_own_scale(graph: pm.Model, names: Iterable[str]) -> pm.Model:
    """A copy with constant data, whose density takes these variables untransformed."""
    frozen = freeze_dims_and_data(graph)
    return remove_value_transforms(frozen, [frozen[name] for name in names])


def _factors(graph: pm.Model, inputs: dict[str, Any]) -> dict[str, Any]:
    """The log density's terms by name, as functions of `inputs`."""
    variables = [*graph.basic_RVs, *graph.potentials]
    terms: Any = graph.logp(variables, sum=False)
    shared = clone_replace(terms, {value: inputs[value.name] for value in graph.value_vars})
    return {variable.name: term for variable, term in zip(variables, shared, strict=True)}


class EditedGraph:
    """The `Correction` of one edited graph, and what that edit means for the fit."""

    def __init__(self, spec: Spec, cohort: Cohort, graph: Any, point: Values) -> None:
        _check(graph, cohort)
        self._model = model = define(spec)
        self._slots, self._n_subjects = Slots.of(model), len(cohort)
        base = build_graph(spec, cohort)
        self.pinned = _pinned(graph, base, model)
        base = pm.do(base, self.pinned) if self.pinned else base
        shared = [rv.name for rv in base.free_RVs]
        base, self._graph = _on_own_scale(base, shared), _on_own_scale(graph, shared)

        self._inputs = {v.name: v.type(v.name) for v in self._graph.value_vars}
        ours, theirs = _factors(base, self._inputs), _factors(self._graph, self._inputs)
        same = {
            n for n in ours.keys() & theirs.keys() if equal_computations([ours[n]], [theirs[n]])
        }
        changed = [name for name in theirs | ours if name not in same]
        gained, lost = (
            [t.sum() for n, t in side.items() if n not in same] for side in (theirs, ours)
        )
        correction = pt.add(pt.zeros(()), *gained) - pt.add(pt.zeros(()), *lost)
        self.reads = [name for name in shared if name in self._read_by([correction])]

        start = self._graph.initial_point(random_seed=0)
        self.added = Slots({n: np.shape(x) for n, x in start.items() if n not in shared})
        self.start = self.added.pack(start)
        self._lock, self._function = threading.Lock(), self._compile(correction)
        self.symmetric = self._symmetries(point)

        by_factor = [
            self._read_by([side[n]]) for side in (ours, theirs) for n in changed if n in side
        ]
        self.edit = self._describe(base, changed, by_factor)

    def _read_by(self, terms: list[Any]) -> set[str]:
        behind = set(ancestors(terms))
        return {name for name, variable in self._inputs.items() if variable in behind}

    def _compile(self, correction: Any) -> Any:
        flat, traits = pt.dvector("flat"), pt.dmatrix("traits")
        values = {name: flat[self._slots.index[name]] for name in self._model.parameters}
        values |= {name: flat[self._slots.size + at] for name, at in self.added.index.items()}
        columns = self._model.split_traits(np.arange(len(self._model.trait_labels)))
        values |= {name: traits[:, at] for name, at in columns.items()}
        given = {x: x.type.filter_variable(values[name]) for name, x in self._inputs.items()}
        density: Any = clone_replace(correction, given)
        gradients: Any = pt.grad(density, [flat, traits], disconnected_inputs="ignore")
        return pm.compile([flat, traits], [density, *gradients], trust_input=True)

    def __call__(
        self, flat: np.ndarray, traits: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        with self._lock:
            value, in_flat, in_traits = self._function(flat, traits)
            return float(value), in_flat.copy(), in_traits.copy()

    def _symmetries(self, point: Values) -> list[str]:
        """The dimensions along which a rotation, or a new order, leaves the correction as it is."""
        model, rng, found = self._model, np.random.default_rng(0), []
        flat = np.r_[self._slots.pack(point), self.start]
        flat += np.where(flat, 0.01 * flat, 0.1) * rng.standard_normal(len(flat))
        traits = rng.standard_normal((self._n_subjects, len(model.trait_labels)))
        evaluate = model.evaluator(point)
        for trait in model.traits.values():
            centre = model.of_nobody(model.across_classes(trait.centre))
            traits[:, trait.place] += evaluate(centre).array
        for dim in (s.dim for s in (model.rotation, model.mixture) if s):
            n, moved = len(model.coords[dim]), (flat.copy(), traits.copy())
            change = np.roll(np.eye(n), 1, 0)
            if model.rotation and dim == model.rotation.dim:  # a reflection in a random plane
                normal = rng.standard_normal(n)
                change = np.eye(n) - 2 * np.outer(normal, normal) / (normal @ normal)
            symmetry.rotate(model, self._slots, dim, *(x[None] for x in (*moved, change)))
            unread = not any(dim in model.scope[name].dims for name in self.reads)
            if unread or abs(self(flat, traits)[0] - self(*moved)[0]) < 1e-6:
                found.append(dim)
        return found

    def _describe(self, base: pm.Model, changed: list[str], by_factor: list[set[str]]) -> Edit:
        """A factor that joins the subjects to the curves may be a likelihood in disguise."""
        model = self._model
        course = [f for m in model.measurements.values() for f in (m.location, *m.own.values())]
        of_course = model.parameters_behind([*course, *model.likelihoods.values()])
        observed = {*model.measurements, *model.likelihoods}
        of_subjects = [names for names in by_factor if names & model.traits.keys()]
        new = [*self._graph.free_RVs, *self._graph.deterministics]
        return Edit(
            changed=(*self.pinned, *changed),
            variables=tuple(x.name for x in new if x.name not in base.named_vars),
            reads_subjects=bool(of_subjects),
            changes_course=bool(observed & set(changed)) or any(n & of_course for n in of_subjects),
        )

    def new_variables(self, variables: Values, traits: Values, added: np.ndarray) -> xr.Dataset:
        """What the edit adds, on its own scale. Each argument starts with (chain, draw)."""
        graph, names = self._graph, self.edit.variables
        outputs = graph.replace_rvs_by_values([graph[name] for name in names])
        function = graph.compile_fn(outputs, inputs=graph.value_vars, on_unused_input="ignore")
        values = self._model.filled(variables) | traits | self.added.views(added)
        points = (
            {v.name: np.asarray(values[v.name][draw]) for v in graph.value_vars}
            for draw in np.ndindex(added.shape[:2])
        )
        rows = [[np.array(x) for x in function(point)] for point in points]
        arrays = {}
        for name, draws in zip(names, zip(*rows, strict=True), strict=True):
            given = graph.named_vars_to_dims.get(name) or [None] * draws[0].ndim
            dims = [dim or f"{name}_dim_{i}" for i, dim in enumerate(given)]
            shape = (*added.shape[:2], *draws[0].shape)
            arrays[name] = (("chain", "draw", *dims), np.reshape(draws, shape))
        data = xr.Dataset(arrays)
        labels = {d: list(graph.coords.get(d) or range(n)) for d, n in data.sizes.items()}
        return data.assign_coords(labels)
