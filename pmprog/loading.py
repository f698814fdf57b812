"""Open any file that pmprog saved."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pmprog.errors import InputError
from pmprog.results.files import PathLike, read_tree

if TYPE_CHECKING:
    from pmprog.model.term import Term


def load(path: PathLike, terms: Sequence["Term"] = ()) -> Any:
    """Open a saved fit, a published model or a saved classifier. No code in the file is run.

    Args:
        path: The file.
        terms: The `Term`s that the model was fitted with, if any.
    """
    groups, kind, settings = read_tree(path)
    if kind not in ("progression", "classifier"):
        raise InputError(f"{path} holds a {kind!r} model. Upgrade pmprog to open it.")
    try:
        if kind == "classifier":
            from pmprog.classifier.bayesian import BayesianLogisticRegression
            from pmprog.classifier.storage import restore as restore_classifier

            return restore_classifier(BayesianLogisticRegression, groups, settings)
        from pmprog.fit import restore
        from pmprog.model.preparation import checked_terms

        return restore(groups, settings, checked_terms(terms))
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{path} is a damaged pmprog file: {error!r}.") from error
