"""The error that bad input raises, and the warnings that a fit gives."""


class InputError(ValueError):
    """The data, a setting or a file cannot be used. The message says where and what to try."""

    absent_column: str | None = None
    """The column that a table lacks, where that is the cause."""


class ConvergenceWarning(UserWarning):
    """Sampling ended without meeting the convergence criteria."""


class FitWarning(UserWarning):
    """The fitted model does not reproduce its cohort. `fit.checks` says where, and what to try."""
