"""Open any file that pmprog saved."""

from typing import Any

from pmprog.errors import InputError
from pmprog.results.files import PathLike, read_tree


def load(path: PathLike) -> Any:
    """Open a saved fit, a published model or a saved classifier. No code in the file is run."""
    groups, kind, settings = read_tree(path)
    if kind not in ("progression", "classifier"):
        raise InputError(f"{path} holds a {kind!r} model. Upgrade pmprog to open it.")
    try:
        if kind == "classifier":
            from pmprog.classifier.storage import restore as restore_classifier

            return restore_classifier(groups, settings)
        from pmprog.results.fit import restore

        return restore(groups, settings)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is a damaged pmprog file: {error!r}.") from error
