"""What a saved classifier holds: draws, settings and names, and no training row."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from pmprog.classifier.encoding import Encoding
from pmprog.inference.diagnostics import Diagnostics
from pmprog.results.files import PathLike, write_tree

_GROUPS = "posterior", "sample_stats"


def _plain(setting: Any) -> Any:
    """A setting as JSON can hold it. A random generator is saved as None."""
    setting = setting.item() if isinstance(setting, np.generic) else setting
    return setting if isinstance(setting, int | float | str) else None


def save(model: Any, path: PathLike) -> None:
    """`model` is a fitted `BayesianLogisticRegression`."""
    settings = {
        "parameters": {name: _plain(value) for name, value in model.get_params().items()},
        "encoding": asdict(model.encoding_),
        "diagnostics": asdict(model.diagnostics_),
        "target": model.target_,
        "classes": model.classes_.tolist(),
        "class_count": model.class_count_.tolist(),
    }
    groups = {name: model.idata_[name].to_dataset() for name in _GROUPS}
    write_tree(path, groups, "classifier", settings)


def restore(kind: type, groups: Mapping[str, xr.Dataset], settings: Mapping[str, Any]) -> Any:
    """The inverse of `save`, for the class `kind`."""
    model = kind(**settings["parameters"])
    model.encoding_ = Encoding(**settings["encoding"])
    model.diagnostics_ = Diagnostics(**settings["diagnostics"])
    model.target_ = settings["target"]
    model.classes_ = np.array(settings["classes"])
    model.class_count_ = np.array(settings["class_count"])
    model.idata_ = xr.DataTree.from_dict({name: groups[name] for name in _GROUPS})
    return model
