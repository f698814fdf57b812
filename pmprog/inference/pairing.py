"""A large cohort keeps every draw of the population, and only some of each subject."""

_MANY_SUBJECTS, _FEW_DRAWS = 5000, 100


def subject_stride(n_subjects: int, draws: int, wanted: int | None) -> int:
    """The subjects keep one in this many `draws`, which leaves them `wanted` or more."""
    wanted = wanted or (_FEW_DRAWS if n_subjects > _MANY_SUBJECTS else draws)
    return max(k for k in range(1, max(draws // wanted, 1) + 1) if draws % k == 0)


def paired(draws: int, subject_draws: int) -> slice:
    """The population's draws that the subjects' go with, in one chain or in all run together."""
    stride = draws // subject_draws
    return slice(stride - 1, None, stride)
