"""Fitted models in a file that holds data alone. docs/saved-models.md gives the format."""

import json
import math
import zipfile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from isotherm import __version__
from isotherm.io._items import Encoder, class_name, decode
from isotherm.io._output import output_file
from isotherm.io._reading import Refusal, check_claim, existing, reading

FORMAT = 1
_MANIFEST = "isotherm.json"
_NPY = np.lib.format


def save(model: Any, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write a fitted estimator, a `Graph`, `Neighbors` or an `Atlas` to one file.

    A denoiser's file holds its training values, and other estimators' their principal components.

    Examples
    --------
    >>> import tempfile
    >>> import isotherm as iso
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> model, path = iso.PHATE().fit(X[:40]), Path(tempfile.mkdtemp(), "map.isotherm")
    >>> save(model, path)
    >>> bool((load(path).transform(X[40:]) == model.transform(X[40:])).all())
    True
    """
    if class_name(model) is None:
        raise TypeError(f"Only isotherm's own models can be saved, not {type(model).__name__}.")
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    with output_file(Path(path), overwrite) as staged, zipfile.ZipFile(staged, "w") as archive:
        write_items(archive, model)


def load(path: str | PathLike[str]) -> Any:
    """Read what `save` wrote. No code is run, and only isotherm's own classes are built."""
    path = existing(path)
    with reading(path, "a model that isotherm saved"), zipfile.ZipFile(path) as archive:
        if _MANIFEST not in archive.namelist():
            raise Refusal("it is not a model that isotherm saved.")
        check_claim((), sum(member.file_size for member in archive.infolist()))
        return read_items(archive)


def write_items(archive: zipfile.ZipFile, value: Any) -> None:
    """Put a model, or a dict of arrays, tables and models, in an archive."""
    encoder = Encoder()
    root = encoder.encode(value)
    manifest = {"format": FORMAT, "written_by": __version__, "model": root, "items": encoder.items}
    archive.writestr(_MANIFEST, json.dumps(manifest, allow_nan=False), zipfile.ZIP_DEFLATED)
    for number, array in enumerate(encoder.arrays):
        write_array(archive, f"{number}.npy", array)


def read_items(archive: zipfile.ZipFile) -> Any:
    """Invert `write_items`."""
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] > FORMAT:
        raise Refusal(
            f"it has format {manifest['format']}, from the newer isotherm "
            f"{manifest['written_by']}. This one reads up to format {FORMAT}: upgrade it."
        )
    return decode(manifest["model"], manifest["items"], lambda n: read_array(archive, f"{n}.npy"))


def write_array(archive: zipfile.ZipFile, name: str, array: np.ndarray) -> None:
    """Add one array to an archive."""
    with archive.open(name, "w", force_zip64=True) as member:
        _NPY.write_array(member, array, (1, 0), allow_pickle=False)


def read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """Invert `write_array`."""
    with archive.open(name) as member:
        _NPY.read_magic(member)
        shape, _, dtype = _NPY.read_array_header_1_0(member)
        if member.tell() + math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size:
            raise ValueError(f"{name} claims the shape {shape}, which it does not hold")
        member.seek(0)
        return _NPY.read_array(member, allow_pickle=False)
