"""Text files, and the netCDF container that every saved model uses."""

import hashlib
import json
import mmap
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
_FIRST_WITH_DIGEST = 4
_MARK = b"\npmprog sha256 "
"""A file ends with this and the digest of all before it. netCDF readers stop short of both."""
_TRAILER_BYTES = len(_MARK) + 64
_NUMBER = "pmprog_number"


def _trailer(content: Any) -> bytes:
    return _MARK + hashlib.sha256(content).hexdigest().encode()


def _to_json(settings: Mapping[str, Any]) -> str:
    """JSON has no infinity or NaN, so those become objects, as in {"pmprog_number": "Infinity"}."""
    return json.dumps(json.loads(json.dumps(settings), parse_constant=lambda x: {_NUMBER: x}))


def _from_json(text: str) -> dict[str, Any]:
    return json.loads(text, object_hook=lambda x: float(x[_NUMBER]) if _NUMBER in x else x)


def _is_sealed(file: Path) -> bool:
    """Whether it ends with a digest. A `ValueError` if that is not the digest of its contents."""
    with (
        file.open("rb") as opened,
        mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
        memoryview(mapped) as content,
    ):
        trailer = bytes(content[-_TRAILER_BYTES:])
        if trailer.startswith(_MARK) and trailer != _trailer(content[:-_TRAILER_BYTES]):
            raise ValueError("its contents do not match their digest")
    return trailer.startswith(_MARK)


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
        "pmprog_settings": _to_json(settings),
    }
    # HDF5 can crash the process when a disk fills, so the file is built in memory.
    content = tree.to_netcdf(engine="h5netcdf")
    with content, atomic(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.write(_trailer(content))


def read_tree(path: PathLike) -> "tuple[dict[str, xr.Dataset], str, dict[str, Any]]":
    """The groups, kind and settings that `write_tree` saved, read whole into memory."""
    import xarray as xr

    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no file at {path}.")
    try:
        sealed = _is_sealed(file)  # first, because damage can crash or hang HDF5
        with xr.open_datatree(file, engine="h5netcdf", phony_dims="access") as tree:
            version: Any = tree.attrs.get("pmprog_format")
            if version in range(1, FORMAT_VERSION + 1):
                if version >= _FIRST_WITH_DIGEST and not sealed:
                    raise ValueError("its digest is gone; did another program rewrite it?")
                groups = {name: node.to_dataset().load() for name, node in tree.children.items()}
                return groups, tree.attrs["pmprog_kind"], _from_json(tree.attrs["pmprog_settings"])
    except MemoryError:
        raise
    except Exception as error:  # HDF5 and xarray report damage as errors of many kinds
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
