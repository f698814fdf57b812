"""The whole posterior in working coordinates: the map between a position and the model."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from pmprog.compile import expressions as ex
from pmprog.compile.expressions import SUBJECT
from pmprog.compile.functions import Call, Function
from pmprog.data.cohort import Cohort
from pmprog.inference import positions
from pmprog.inference.evaluator import Correction, Evaluator, Workspace
from pmprog.inference.population_coordinates import PopulationCoordinates
from pmprog.inference.subject_density import SubjectDensity
from pmprog.model.declarations import Values
from pmprog.model.definition import Definition
from pmprog.native.code import WIDTH
from pmprog.native.structs import Struct, aligned_zeros
from pmprog.resources import in_threads

_MOST_FOLLOWED, _MOST_WHITENED = 24, 1700  # of the population's coordinates


class Posterior:
    """A position is `size` whitened population coordinates, and then every subject's `z`,
    before any shear and stretch.

    A *flat* row holds the population's variables by `slots`, and then the unconstrained values of
    any that a `correction` adds. Warm-up changes `location`, `whitening` and the sites, in place.
    """

    def __init__(
        self,
        model: Definition,
        cohort: Cohort,
        chains: int = 1,
        cores: int | None = 1,
        correction: Correction | None = None,
        by_subject: bool = False,
    ) -> None:
        self.by_subject = by_subject
        """Whether a gradient also leaves each subject's term of the log density."""
        self.model, self.cohort, self.cores, self.correction = model, cohort, cores, correction
        symmetric = correction.symmetric if correction else model.coords
        self.rotation = (
            model.rotation if model.rotation and model.rotation.dim in symmetric else None
        )
        self.mixture = model.mixture if model.mixture and model.mixture.dim in symmetric else None
        """These two are the symmetries that the density has."""
        self.added = correction.start if correction else np.zeros(0)
        """The starting values of what the correction adds."""
        population = PopulationCoordinates(
            model, self.rotation, correction.pinned if correction else {}
        )
        self.population = population
        self.subjects = SubjectDensity(model, cohort, population.constants, population.lengths)
        self.slots = self.subjects.slots
        self._free = np.r_[population.free, population.slots.size + np.arange(len(self.added))]
        self.scale = np.r_[population.scale, np.ones(len(self.added))]
        self.size = len(self.scale)
        self.length = self.size + math.prod(self.subjects.shape)

        padded = -(-self.size // WIDTH)
        self._location = aligned_zeros(padded, WIDTH)
        self.location = self._location.ravel()[: self.size]
        self.is_whitened = self.size <= _MOST_WHITENED
        """If not, they are only scaled, since a matrix would cost more than the data."""
        columns = self.size * self.is_whitened
        self._whitening_columns = aligned_zeros(columns, padded, WIDTH)
        self.whitening = self._whitening_columns.reshape(columns, padded * WIDTH)[:, :columns].T
        self.followed = min(self.size, _MOST_FOLLOWED) if model.states and self.is_whitened else 0
        """How many of the first coordinates the subjects follow by a shear and a stretch."""
        self.following = np.zeros((2, self.followed, self.length - self.size))
        self._following = [
            self.subjects.blocks.zeros(self.subjects.shape[1], self.followed) for _ in range(2)
        ]
        self.unwhiten()

        functions = self._gradient_function(), self._decoding_function()
        self.evaluators = [
            Evaluator(self._workspace(*functions), correction) for _ in range(chains)
        ]
        self.log_density = self.evaluators[0].log_density

    def _gradient_function(self) -> Function:
        """A correction's gradient in the model's variables enters as a linear term, its tangent."""
        subjects, population = self.subjects.coordinates, self.population
        prior, tangent = population.of_u(population.log_prior), ex.ZERO
        for name in self.correction.reads if self.correction else ():
            variable = self.model.scope[name]
            term = ex.variable(f"gradient in {name}", *variable.detail.axes) * variable
            tangent += population.of_u(subjects.of_z(ex.total(term, *term.dims)))

        variables = [*population.u.values(), *subjects.z.values()]
        gradients, carries = subjects.gradients(variables, population.of_u, prior + tangent)
        outputs = {
            x.detail.name: (g, x.detail.axes) for x, g in zip(variables, gradients, strict=True)
        }
        if self.by_subject:
            outputs["by subject"] = population.of_u(subjects.log_density), (SUBJECT,)
        density = population.of_u(ex.total(subjects.log_density, SUBJECT)) + prior
        return subjects.function(outputs | {"log density": (density, ())}, carries)

    def _decoding_function(self) -> Function:
        outputs = {
            name: (self.model.scope[name], v.dims) for name, v in self.model.variables.items()
        }
        outputs |= self.subjects.coordinates.trait_outputs()
        of_u = {name: (self.population.of_u(x), axes) for name, (x, axes) in outputs.items()}
        return self.subjects.coordinates.function(of_u)

    def _workspace(self, gradient_function: Function, decoding_function: Function) -> Workspace:
        population, subjects, blocks = (
            self.population,
            self.subjects.coordinates,
            self.subjects.blocks,
        )
        # One array holds a flat row and then `u`, so that they share the added variables.
        n_added, n_u = len(self.added), population.slots.size
        memory, u_gradient = (
            aligned_zeros(self.slots.size + n_added + n_u),
            aligned_zeros(n_added + n_u),
        )
        flat, u = memory[: self.slots.size + n_added], memory[self.slots.size :]
        z, result, trait_gradient = (blocks.zeros(self.subjects.shape[1]) for _ in range(3))
        value, flat_gradient = aligned_zeros(1), aligned_zeros(self.slots.size)

        outside = self.slots.views(flat_gradient) | subjects.trait_slots.lane_views(trait_gradient)
        variables = {
            **population.by_symbol(u[n_added:]),
            **{f"gradient in {name}": x for name, x in outside.items()},
            **subjects.z_slots.lane_views(z),
            **population.adapted,
            **self.subjects.sites.in_lanes,
        }
        shared = {
            "population": Struct(
                positions.POPULATION,
                location=self._location,
                whitening_columns=self._whitening_columns,
                scales=self.scale * (not self.is_whitened),
                free=(self._free + n_added) % (n_u + n_added),
                padded=aligned_zeros(*self._location.shape),
                u=u,
                u_gradient=u_gradient,
            ),
            "subjects": Struct(
                positions.SUBJECTS,
                subject=blocks.subject,
                position=blocks.position,
                z=z,
                result=result,
                live=blocks.live,
                shear=self._following[0],
                stretch=self._following[1],
                factors=blocks.zeros(z.shape[1]),
                stretched=blocks.zeros(z.shape[1]),
                sums=aligned_zeros(self.followed, WIDTH),
            ),
        }

        def task(function: Function, outputs: Values, value: np.ndarray) -> Struct:
            table = Call(function, self.subjects.data, variables, outputs)
            return Struct(positions.TASK, **shared, function=function, table=table, value=value)

        gradients = population.by_symbol(u_gradient[n_added:]) | subjects.z_slots.lane_views(result)
        gradients["by subject"] = by_subject = blocks.zeros()
        decoded = self.slots.views(flat) | subjects.trait_slots.lane_views(result)

        def take_gradient(in_flat: np.ndarray, in_traits: np.ndarray) -> None:
            flat_gradient[:], u_gradient[:n_added] = np.split(in_flat, [self.slots.size])
            blocks.fill(trait_gradient, in_traits)

        return Workspace(
            gradient=task(gradient_function, gradients | {"log density": value}, value),
            decoding=task(decoding_function, decoded, flat),
            take_gradient=take_gradient,
            subject_densities=lambda: by_subject.take(blocks.position),
            size=self.size,
            shape=self.subjects.shape,
        )

    def unwhiten(self) -> None:
        """Leave the population's coordinates only scaled, and the subjects' as their sites say."""
        self.whitening[:] = np.diag(self.scale[: len(self.whitening)])
        self.set_following(0.0)

    def _whitened(self, u: np.ndarray) -> np.ndarray:
        gap = u - self.location
        return np.linalg.solve(self.whitening, gap) if self.is_whitened else gap / self.scale

    def set_following(self, following: np.ndarray | float) -> None:
        """The shear and the stretch, each by followed coordinate and entry of `z`."""
        self.following[:] = following
        for lanes, rows in zip(self._following, self.following, strict=True):
            by_subject = rows.T.reshape(*self.subjects.shape, self.followed)
            lanes[:] = self.subjects.blocks.to_lanes(by_subject)

    def share[T, R](self, function: Callable[[Evaluator, T], R], parts: Iterable[T]) -> list[R]:
        """Give each evaluator one of `parts`, in threads."""
        pairs = zip(self.evaluators, parts, strict=True)
        return in_threads(lambda pair: function(*pair), pairs, self.cores)

    def decode(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat rows and the traits at (chain, draw) positions, which must be contiguous.

        The traits overwrite each position's `z`.
        """
        flats = self.share(Evaluator.decode, positions)
        traits = positions[..., self.size :].reshape(*positions.shape[:2], *self.subjects.shape)
        return np.array(flats), traits

    def unconstrain(self, flats: np.ndarray) -> np.ndarray:
        """The population coordinates, before whitening, of flat rows."""
        return np.c_[
            self.population.unconstrain(self.slots.views(flats)), flats[:, self.slots.size :]
        ]

    def flat_at(self, u: np.ndarray) -> np.ndarray:
        """The flat row at unwhitened population coordinates."""
        x = np.zeros((1, self.length))
        x[0, : self.size] = self._whitened(u)
        return self.evaluators[0].decode(x)[0]

    def encode(self, u: np.ndarray, traits: np.ndarray) -> np.ndarray:
        """The position that has these unwhitened population coordinates and traits."""
        z = self.subjects.z_of(self.flat_at(u), traits)
        x = self._whitened(u)
        moved, log_factor = x[: self.followed] @ self.following
        return np.r_[x, (z.ravel() - moved) * np.exp(-log_factor)]
