"""Text files, and the netCDF container that every saved model uses."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pmprog import __version__
from pmprog.errors import InputError
from pmprog.writing import PathLike, atomic

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 4
"""A setting that an older file lacks has a default that describes it. See also `migration`."""


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_tree(
    path: PathLike, groups: "Mapping[str, xr.Dataset]", kind: str, settings: Mapping[str, Any]
) -> None:
    """Save datasets by group name. `kind` tells `pmprog.load` what to rebuild from them."""
    import xarray as xr

    tree = xr.DataTree.from_dict(dict(groups))
    tree.attrs = {
        "pmprog_format": FORMAT_VERSION,
        "pmprog_version": __version__,
        "pmprog_kind": kind,
        "pmprog_settings": json.dumps(settings),
    }
    # HDF5 can crash the process when a disk fills, so the file is built in memory.
    content = tree.to_netcdf(engine="h5netcdf")
    with content, atomic(path) as scratch, scratch.open("wb") as file:
        file.write(content)


def read_tree(path: PathLike) -> "tuple[dict[str, xr.Dataset], str, dict[str, Any]]":
    """The groups, kind and settings that `write_tree` saved, read whole into memory."""
    import xarray as xr

    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no file at {path}.")
    try:
        with xr.open_datatree(file, engine="h5netcdf", phony_dims="access") as tree:
            version = tree.attrs.get("pmprog_format")
            if version in range(1, FORMAT_VERSION + 1):
                groups = {name: node.to_dataset().load() for name, node in tree.children.items()}
                return groups, tree.attrs["pmprog_kind"], json.loads(tree.attrs["pmprog_settings"])
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{path} cannot be read as a pmprog file: it is truncated, damaged or of another "
            f"kind ({error}). A Leaspy JSON model opens with pmprog.from_leaspy."
        ) from error
    if version is None:
        raise InputError(f"{path} is a netCDF file that pmprog did not save.")
    raise InputError(
        f"{path} has format version {version}, and this pmprog reads up to {FORMAT_VERSION}. "
        "Upgrade pmprog to open it."
    )
