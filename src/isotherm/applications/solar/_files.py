"""Active regions in FITS files."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from isotherm.applications.solar._regions import Region
from isotherm.core import extra
from isotherm.io import Refusal, existing, reading

MAX_PIXELS = 10**7
_WORDS = {
    "continuum": "continuum|cont|ic|intensity",
    "magnetogram": "magnetogram|mag|m|blos",
    "radial": "br|bz",
    "bitmap": "bitmap",
    "mask": "mask|classes",
}
_KIND = re.compile(
    "(?i)(?<![a-z])(?:" + "|".join(f"(?P<{k}>{v})" for k, v in _WORDS.items()) + ")(?![a-z])"
)
_OTHER_SEGMENT = re.compile(r"(?i)(_err|dopplergram)$")
_FITS = re.compile(r"(?i)\.(fits?|fts)(\.gz|\.fz)?$")
_PLACE = [f"{key}{axis}" for key in ("CTYPE", "CUNIT", "CRPIX", "CRVAL", "CDELT") for axis in "12"]
_KEPT = [*_PLACE, "CROTA2", "WCSNAME", "T_REC", "T_OBS", "DATE-OBS", "HARPNUM", "NOAA_AR"]
_KEPT += ["CRLN_OBS", "CRLT_OBS", "DSUN_OBS", "RSUN_REF", "RSUN_OBS", "TELESCOP"]
_TURNS = [f"{key}{i}_{j}" for key in ("PC", "CD") for i in "12" for j in "12"]
_KEPT += [*_TURNS, "BUNIT"]
_GAUSS = {"t": 1e4, "tesla": 1e4, "mt": 10, "kg": 1e3, "kgauss": 1e3}
_INSIDE_A_SHARP, _MOST_HOURS_APART = 32, 6


@dataclass(frozen=True, eq=False)
class RegionFile:
    """A `region`, and the `header` cards that place it on the Sun."""

    region: Region
    header: dict[str, Any]

    def write(self, images: Mapping[str, np.ndarray], path: Path) -> None:
        """Write maps of this region as the named extensions of a FITS file."""
        fits = extra("astropy.io.fits", "solar")
        maps = [fits.ImageHDU(own, fits.Header(self.header), name) for name, own in images.items()]
        fits.HDUList([fits.PrimaryHDU(), *maps]).writeto(path)


def read_regions(paths: Iterable[str | PathLike[str]]) -> dict[str, RegionFile]:
    """Read FITS files, or folders of them, whose names differ by a word for what each holds.

    A region has a "continuum" and a "magnetogram", and perhaps a "mask" of classes or a SHARP's
    "bitmap", which keeps neighbouring regions out.
    """
    groups: dict[tuple[Path, str], dict[str, Path]] = defaultdict(dict)
    for given in map(existing, paths):
        inside = sorted(own for own in given.rglob("[!.]*") if _FITS.search(own.name))
        for path in inside if given.is_dir() else [given]:
            stem = re.sub("(?i)_nolimbdark", "", _FITS.sub("", path.name))
            if (words := list(_KIND.finditer(stem))) and not _OTHER_SEGMENT.search(stem):
                # The last word is the segment's, and any before it name the series.
                name = re.sub(r"([-_. ])[-_. ]+", r"\1", _KIND.sub("", stem)).strip("-_. ")
                own = groups[path.parent if not name else Path(), name]
                if not own.setdefault(kind := str(words[-1].lastgroup), path).samefile(path):
                    raise ValueError(f"{own[kind]} and {path} are both the {kind} of one region.")
            elif not given.is_dir():
                raise ValueError(
                    f"The name of {path} must say continuum, magnetogram, mask or bitmap."
                )
    if not groups:
        raise ValueError("Give the FITS files of a continuum and a magnetogram, or their folder.")
    for files in groups.values():
        if "radial" in files:
            files.setdefault("magnetogram", files.pop("radial"))
        if lacking := [kind for kind in ("continuum", "magnetogram") if kind not in files]:
            raise ValueError(
                f"{next(iter(files.values()))} has no {lacking[0]} with a matching name."
            )
    names = [name or folder.resolve().name for folder, name in groups]
    if len(set(names)) < len(names):
        raise ValueError(f"Two regions are both called {max(names, key=names.count)!r}.")
    return {name: _region(files) for name, files in zip(names, groups.values(), strict=True)}


def _region(files: dict[str, Path]) -> RegionFile:
    read = {kind: _read(path) for kind, path in files.items()}
    light, header = read["continuum"]
    for kind, (image, own) in read.items():
        if difference := _difference(light.shape, header, image.shape, own):
            raise ValueError(
                f"{files[kind]} is not on the grid of {files['continuum']}: {difference}."
            )
        if difference := _other_observation(header, own):
            raise ValueError(
                f"{files[kind]} does not belong with {files['continuum']}: {difference}."
            )
    images = {kind: image for kind, (image, _) in read.items()}
    images["magnetogram"] *= _GAUSS.get(str(read["magnetogram"][1].get("BUNIT")).lower(), 1)
    header.pop("BUNIT", None)
    within = images["bitmap"] > _INSIDE_A_SHARP if "bitmap" in images else None
    if within is not None and not within.any():
        raise ValueError(
            f"{files['bitmap']} marks no region as a SHARP does. Call it a mask instead."
        )
    try:
        region = Region.of(light, images["magnetogram"], images.get("mask"), within=within)
    except ValueError as error:
        raise ValueError(f"{files['continuum']}: {error}") from None
    return RegionFile(region, header)


def _read(path: Path) -> tuple[np.ndarray, dict[str, Any]]:
    fits = extra("astropy.io.fits", "solar")
    with reading(path, "a FITS image"), fits.open(path, memmap=False) as file:
        images = [own for own in file if own.is_image and sum(n > 1 for n in own.shape) == 2]
        if len(images) != 1:
            raise Refusal(f"it must hold one image of two axes, but holds {len(images)}.")
        if math.prod(images[0].shape) > MAX_PIXELS:
            raise Refusal(f"it has over {MAX_PIXELS:,} pixels. Cut out one active region.")
        # JSOC writes cards such as NaN that the standard does not allow.
        images[0].verify("silentfix+ignore")
        header = {key: images[0].header[key] for key in _KEPT if key in images[0].header}
        return np.array(images[0].data, np.float32).squeeze(), header


def _other_observation(header: dict[str, Any], theirs: dict[str, Any]) -> str | None:
    for key in (own for own in ("HARPNUM", "T_REC", "DATE-OBS") if own in header and own in theirs):
        ours, its = (re.sub(r"\D", "", str(own[key]))[:12] for own in (header, theirs))
        apart = pd.to_datetime([ours, its], format="%Y%m%d%H%M", errors="coerce").diff()[1]
        if ours != its if key == "HARPNUM" else abs(apart) > pd.Timedelta(hours=_MOST_HOURS_APART):
            return f"its {key} is {theirs[key]}, not {header[key]}"
    return None


def _difference(
    shape: Any, header: dict[str, Any], other: Any, theirs: dict[str, Any]
) -> str | None:
    if shape != other:
        return "it has {} x {} pixels, not {} x {}".format(*other, *shape)
    step: Any = header.get("CDELT1") if isinstance(header.get("CDELT1"), float | int) else 1
    # Each allows about half a pixel.
    slack = {
        "CRPIX": 0.5,
        "CRVAL": abs(step) / 2,
        "CDELT": abs(step) / max(shape),
        "CROTA": 57 / max(shape),
    }
    slack |= dict.fromkeys(_TURNS[:4], 1 / max(shape))
    for key in (
        own
        for own in [*_PLACE[:2], *_PLACE[4:], "CROTA2", *_TURNS[:4]]
        if own in header and own in theirs
    ):
        ours, its = header[key], theirs[key]
        are_numbers = isinstance(ours, float | int) and isinstance(its, float | int)
        if abs(ours - its) > slack[key[:5]] if are_numbers else ours != its:
            return f"its {key} is {its}, not {ours}"
    return None
