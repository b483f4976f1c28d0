"""The files of imaging mass cytometry: MCD, text and TIFF in, and OME-TIFF out."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from isotherm.core import extra
from isotherm.io import Refusal, existing, output_file, reading

SCAN_SUFFIXES = (".mcd", ".txt", ".tiff", ".tif")
_KIND = "an image from a mass cytometer"
_PIXEL_SIZE = ("PhysicalSizeX", "PhysicalSizeY", "PhysicalSizeXUnit", "PhysicalSizeYUnit")


@dataclass(frozen=True, eq=False)
class Scan:
    """One acquisition in a file, with its `channels`, and a `name` for a TIFF of it."""

    path: Path
    name: str
    channels: list[str]
    _pixel_size: dict[str, Any] = field(default_factory=dict)
    _acquisition: Any = None

    def read(self) -> np.ndarray:
        """The counts, channels by rows by columns."""
        with reading(self.path, _KIND), _open(self.path) as file:
            if not _is_tiff(self.path):
                return file.read_acquisition(self._acquisition)
            series = file.series[0]
            image = series.asarray()
        image = np.moveaxis(image, [series.axes.index(axis) for axis in "YX"], [-2, -1])
        return image.reshape(-1, *image.shape[-2:])

    def write(self, path: str | PathLike[str], image: Any, *, overwrite: bool = False) -> None:
        """Write an image as OME-TIFF, with this scan's channels and size of pixel."""
        metadata = {"axes": "CYX", "Channel": {"Name": self.channels}, **self._pixel_size}
        with output_file(Path(path), overwrite) as scratch:
            extra("tifffile", "imaging").imwrite(
                scratch, image, ome=True, photometric="minisblack", metadata=metadata
            )


def list_scans(path: str | PathLike[str]) -> list[Scan]:
    """The acquisitions in an MCD file, or the one in an instrument's text file or a TIFF."""
    source = existing(path)
    with reading(source, _KIND), _open(source) as file:
        if _is_tiff(source):
            return [_tiff_scan(source, file)]
        if source.suffix.lower() == ".txt":
            return [Scan(source, f"{source.stem}.ome.tiff", _channels(file))]
        scans = []
        for own in (own for slide in file.slides for own in slide.acquisitions):
            # Regions that were drawn but never ablated are listed too.
            if int(own.metadata["DataEndOffset"]) > int(own.metadata["DataStartOffset"]) + 1:
                sizes = zip(_PIXEL_SIZE, (own.pixel_size_x_um, own.pixel_size_y_um), strict=False)
                name, known = f"{source.stem}_{own.id:03}.ome.tiff", {k: x for k, x in sizes if x}
                scans.append(Scan(source, name, _channels(own), known, own))
        if not scans:
            raise Refusal("it holds no acquisition.")
        return scans


def _is_tiff(path: Path) -> bool:
    return path.suffix.lower() in (".tif", ".tiff")


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    if _is_tiff(path):
        with extra("tifffile", "imaging").TiffFile(path) as file:
            yield file
        return
    readimc = extra("readimc", "imaging")
    kind = readimc.TXTFile if path.suffix.lower() == ".txt" else readimc.MCDFile
    with closing(kind(path)) as file:  # its own `with` leaves a file open that it refuses
        file.open()
        yield file


def _channels(acquisition: Any) -> list[str]:
    pairs = zip(acquisition.channel_labels, acquisition.channel_names, strict=True)
    return [f"{label or ''}({metal})" for label, metal in pairs]


def _tiff_scan(path: Path, file: Any) -> Scan:
    series = file.series[0]
    others = [n for axis, n in zip(series.axes, series.shape, strict=True) if axis not in "YX"]
    if len(file.series) > 1 or sum(n > 1 for n in others) > 1:
        raise Refusal("it holds several images. Save each as one stack of channels.")
    if series.axes.endswith("S") and series.dtype == np.uint8:
        raise Refusal("it is a colour picture, not raw counts.")
    names, pixels = (file.imagej_metadata or {}).get("Labels", []), {}
    if file.is_ome:
        tree = extra("tifffile", "imaging").xml2dict(file.ome_metadata)
        pixels = tree["OME"]["Image"]["Pixels"]
        names = [own.get("Name", "") for own in np.atleast_1d(pixels.get("Channel", []))]
    channels, n_channels = pd.Index(np.atleast_1d(names).astype(str)), int(np.prod(others))
    if len(channels) != n_channels or "" in channels:
        channels = pd.RangeIndex(1, n_channels + 1).astype(str)
    return Scan(path, path.name, list(channels), {k: pixels[k] for k in _PIXEL_SIZE if k in pixels})
