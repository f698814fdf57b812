"""Bayesian logistic regression as a scikit-learn classifier."""

import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pmprog.arguments import positive, whole
from pmprog.classifier import prediction
from pmprog.classifier.calibration import calibration_table, draw_calibration
from pmprog.classifier.encoding import (
    Encoding,
    as_input_error,
    as_table,
    complete_rows,
    refuse_empty,
    repeated_subjects,
)
from pmprog.classifier.labels import is_second, read_labels, two_classes
from pmprog.classifier.model import Problem, declare, standard_scale
from pmprog.errors import InputError
from pmprog.progress import progress
from pmprog.results.files import PathLike
from pmprog.results.tables import summarize

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.axes import Axes


class BayesianLogisticRegression(ClassifierMixin, BaseEstimator):
    """Logistic regression for two classes, with Normal priors, sampled by NUTS in 4 chains.

    Args:
        prior_scale: The prior standard deviation of each weight.
        bias_scale: The prior standard deviation of the bias.
        standardize: Whether the priors are per standard deviation of each numeric column, with
            the bias's at the columns' means. Results are in the user's units either way.
        draws: Draws a chain. More are taken if these have not converged.
        random_state: The same integer gives the same draws, whatever `cores` is.
        cores: How many chains run at once; by default, one on each core.
        progress: Whether to show progress on standard error.
        missing_covariates: `"error"`, or `"drop"` to leave out, with a warning that counts them,
            training rows with an empty cell.

    Attributes:
        classes_: The two labels, sorted. Weights and odds are for the second.
        class_count_: The number of training rows in each class.
        idata_: ArviZ `DataTree`. Its `posterior` holds `weights` and `bias`.
        diagnostics_: The convergence verdict.
        encoding_: The columns, and the categories of each with its reference first.
        target_: The outcome's name, or "y" if it had none.
    """

    def __init__(
        self,
        prior_scale: float = 2.5,
        bias_scale: float = 5.0,
        standardize: bool = True,
        draws: int = 1000,
        random_state: Any = None,
        *,
        cores: int | None = None,
        progress: bool = False,
        missing_covariates: str = "error",
    ) -> None:
        self.prior_scale = prior_scale
        self.bias_scale = bias_scale
        self.standardize = standardize
        self.draws = draws
        self.random_state = random_state
        self.cores = cores
        self.progress = progress
        self.missing_covariates = missing_covariates

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _complete(self, X: Any, y: Any) -> tuple[Any, pd.Series]:
        """The rows and their labels, less the incomplete ones if those are to be left out."""
        if self.missing_covariates not in ("error", "drop"):
            raise InputError(
                f"missing_covariates is 'error' or 'drop', not {self.missing_covariates!r}."
            )
        if not (rows := len(as_table(X))):
            raise InputError("X has no rows, and needs at least one row.")
        labels = read_labels(y, rows)
        if self.missing_covariates == "drop":
            X, labels = complete_rows(X, labels)
        if dropped := rows - len(labels):
            message = f"Using {len(labels):,} of {rows:,} rows: {dropped:,} had an empty cell."
            warnings.warn(message, stacklevel=4)
        refuse_empty(labels)
        return X, labels

    def _read(self, X: Any, y: Any) -> tuple[Problem, Encoding, np.ndarray, str]:
        positive("prior_scale", self.prior_scale)
        positive("bias_scale", self.bias_scale)
        if self.standardize not in (True, False):
            raise InputError(f"standardize must be True or False; got {self.standardize!r}.")
        X, labels = self._complete(X, y)
        encoding = Encoding.learn(X)
        x, features = encoding.matrix(X), encoding.features
        if repeats := repeated_subjects(X):
            warnings.warn(f"{repeats} Keep one row for each subject.", stacklevel=3)
        classes = two_classes(labels)
        centre, spread = np.zeros(len(features)), np.ones(len(features))
        if self.standardize:
            centre, spread = standard_scale(x, np.array(list(features.values())))
        scales = float(self.prior_scale), float(self.bias_scale)
        problem = Problem(x, is_second(labels, classes), list(features), centre, spread, *scales)
        return problem, encoding, classes, str(labels.name)

    def build_model(self, X: Any, y: Any) -> "pm.Model":
        """The model that `fit` samples, as an ordinary `pymc.Model`. Changes nothing."""
        return declare(self._read(X, y)[0])

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior. If it does not converge, `ConvergenceWarning` says so."""
        whole("draws", self.draws, least=10)
        if self.cores is not None:
            whole("cores", self.cores)
        seed = self.random_state
        with as_input_error("random_state must be None, a whole number or a NumPy generator"):
            legacy = isinstance(seed, np.random.RandomState)
            rng = np.random.default_rng(seed.randint(2**31) if legacy else seed)
        problem, encoding, classes, target = self._read(X, y)

        from pmprog.classifier.sampling import sample

        with progress(self.progress) as step:
            draws, self.diagnostics_ = sample(problem, int(self.draws), rng, self.cores, step)
        self.encoding_, self.classes_, self.target_ = encoding, classes, target
        self.class_count_ = np.bincount(problem.y)
        self.idata_ = _as_tree(draws.posterior, draws.stats, problem.features)
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of columns in the training table."""
        return len(self.encoding_.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The training table's column names, if it was a DataFrame."""
        if not self.encoding_.named:
            raise AttributeError("The classifier was fitted without column names.")
        return np.array(list(self.encoding_.columns), object)

    def _posterior(self) -> xr.Dataset:
        check_is_fitted(self)
        return self.idata_.posterior.to_dataset()

    def _matrix(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.encoding_.matrix(X)

    def _labelled(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        if self.encoding_.named and isinstance(X, pd.DataFrame):  # other columns may be empty
            X = X.loc[:, X.columns.astype(str).isin(self.encoding_.columns)]
        X, labels = self._complete(X, y)
        return self._matrix(X), is_second(labels, self.classes_)

    def _outcome(self) -> str:
        return f"{self.target_} = {self.classes_[1]}"

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each of `classes_`, averaged over the posterior."""
        p = prediction.mean_probability(self._posterior(), self._matrix(X))
        return np.column_stack([1 - p, p])

    def predict(self, X: Any) -> np.ndarray:
        """Each row's more probable label."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def predict_interval(self, X: Any, prob: float = 0.9) -> pd.DataFrame:
        """`lower` and `upper`: the equal-tailed interval of the probability of `classes_[1]`."""
        ends = prediction.probability_interval(self._posterior(), self._matrix(X), prob)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(ends, index, ["lower", "upper"])

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Weights and odds ratios, per unit of a column or against the reference category.

        `odds_ratio` is the posterior median. In the row `bias` it is the odds themselves, with
        every number at 0 and every category at its reference.
        """
        table = summarize(self._posterior(), prob)
        with np.errstate(over="ignore"):
            odds = np.exp(table[["median", "lower", "upper"]])
        table[["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]] = odds
        return table.rename_axis(columns=f"for {self._outcome()}")

    def compute_log_likelihood(self, X: Any, y: Any) -> xr.DataTree:
        """Add the training rows' `log_likelihood` to `idata_` and return it, ready for `az.loo`.

        The rows are given again because the classifier does not keep them.
        """
        x, second = self._labelled(X, y)
        if (count := np.bincount(second, minlength=2).tolist()) != self.class_count_.tolist():
            raise InputError(
                f"Leave-one-out needs the training rows, which had {self.class_count_.tolist()} "
                f"of the classes {self.classes_.tolist()}; these have {count}."
            )
        pointwise = prediction.log_likelihood(self._posterior(), x, second)
        self.idata_["log_likelihood"] = xr.Dataset({"y": pointwise})
        return self.idata_

    def plot_calibration(
        self, X: Any, y: Any, *, bins: int = 10, ax: "Axes | None" = None
    ) -> "Axes":
        """Observed against predicted frequency. Training rows flatter it: use held-out ones."""
        x, second = self._labelled(X, y)
        p = prediction.mean_probability(self._posterior(), x)
        return draw_calibration(calibration_table(p, second, bins), self._outcome(), ax)

    def save(self, path: PathLike) -> None:
        """Write one netCDF file for `pmprog.load`. It holds no training row."""
        from pmprog.classifier.storage import save

        check_is_fitted(self)
        save(self, path)


def _as_tree(
    posterior: dict[str, np.ndarray], stats: dict[str, np.ndarray], features: list[str]
) -> xr.DataTree:
    def dataset(arrays: dict[str, np.ndarray], **labels: list[str]) -> xr.Dataset:
        dims = "chain", "draw", *labels
        data = xr.Dataset({name: (dims[: x.ndim], x) for name, x in arrays.items()}, labels)
        return data.assign_coords({dim: np.arange(data.sizes[dim]) for dim in dims[:2]})

    groups = {"posterior": dataset(posterior, feature=features), "sample_stats": dataset(stats)}
    return xr.DataTree.from_dict(groups)
