"""A cohort's scans, and the files of `isotherm lesions`."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from isotherm import pl
from isotherm.applications.brain import Lesions, LesionSegmenter, Scan, dice, read_scan
from isotherm.core import progress
from isotherm.io import ENDING, load, output_folder, save, short_names, write_csv
from isotherm.pipeline._files import write_figure, write_files

_MODEL = "lesions.isotherm"
_TISSUES = "grey", "white", "fluid"


@dataclass(frozen=True, eq=False)
class Cohort:
    """Scans that are read one at a time. `files` has a list for each option of the command."""

    files: dict[str, Sequence[Path]]
    lesion_value: int | None = None

    def __post_init__(self) -> None:
        flairs = self.files["flair"]
        if len(set(flairs)) < len(flairs):
            raise ValueError(f"{max(flairs, key=flairs.count)} is given twice.")
        if len({bool(self.files.get(key)) for key in _TISSUES}) > 1:
            raise ValueError("Give all of --grey, --white and --fluid, or none.")
        for option, paths in self.files.items():
            if paths:
                _check_pairs(flairs, paths, option)
        if len(flairs) > 1:  # so that a fault in the last file shows before the work
            for _ in progress(self, "Checking", len(self)):
                pass

    def __len__(self) -> int:
        return len(self.files["flair"])

    def __iter__(self) -> Iterator[Scan]:
        for i, name in enumerate(short_names(list(self.files["flair"]))):
            own: dict[str, Any] = {key: paths[i] for key, paths in self.files.items() if paths}
            tissues = [own.pop(key) for key in _TISSUES if key in own] or None
            scan = read_scan(**own, tissues=tissues, lesion_value=self.lesion_value)
            yield replace(scan, name=name)


def _check_pairs(flairs: Sequence[Path], paths: Sequence[Path], option: str) -> None:
    """Scans in a template's space share a grid, so only their names can show a mix-up."""
    if len(paths) != len(flairs):
        raise ValueError(
            f"--{option} needs a file for each FLAIR, in the same order, but has {len(paths)} "
            f"for {len(flairs)}."
        )
    ours, theirs = _own_numbers(flairs), _own_numbers(paths)
    for flair, path, a, b in zip(flairs, paths, ours, theirs, strict=True):
        if not (a <= b or b <= a):
            raise ValueError(
                f"{flair} would be paired with {path}, but their numbers differ. Give --{option} "
                "for the same subjects, in the same order."
            )


def _own_numbers(paths: Sequence[Path]) -> list[set[int]]:
    """The numbers in each path that not all of them have."""
    numbers = [set(map(int, re.findall(r"\d+", os.fspath(path)))) for path in paths]
    shared = set.intersection(*numbers)
    return [own - shared for own in numbers]


def train_lesions(
    cohort: Cohort, model: LesionSegmenter, folder: Path, overwrite: bool = False
) -> tuple[str, list[Path]]:
    """Fit the model and write it, with its scores. Returns a summary, and the files."""
    scores = model.fit(cohort).scores_
    summary = f"Learnt from {scores['marked_ml'].sum():,.1f} mL of lesions. "
    summary += f"The threshold is {model.threshold_:g}. "
    if len(held_out := scores["held_out_dice"].dropna()):
        summary += f"Dice on {len(held_out)} scans, each held out, averages {held_out.mean():.2f}."
    else:
        summary += "Validating it needs two scans with lesions."

    def draw() -> Figure:
        figure = Figure((8, 1.5 + 0.28 * len(scores)), layout="constrained")
        pl.lesion_scores(scores, ax=figure.add_subplot())
        return figure

    writers: dict[str, Any] = {
        _MODEL: partial(save, model),
        "scores.csv": partial(write_csv, scores),
        "scores.png": partial(write_figure, draw),
    }
    return summary, write_files(writers, folder, overwrite)


def segment_lesions(
    cohort: Cohort,
    model: Path,
    folder: Path,
    overwrite: bool = False,
    icv: Sequence[float] = (),
    **settings: Any,
) -> tuple[str, list[Path]]:
    """Write each scan's maps and picture, and a table of all. Returns a summary, and the files.

    `model` is a saved one, or its folder. `settings` go to its `segment`.
    """
    if not isinstance(fitted := load(model / _MODEL if model.is_dir() else model), LesionSegmenter):
        raise ValueError(f"{model} holds a {type(fitted).__name__}, not a model of lesions.")
    if len(icv) not in (0, len(cohort)):
        raise ValueError(f"--icv needs a volume for each FLAIR: {len(icv)} for {len(cohort)}.")
    names = short_names(list(cohort.files["flair"]))
    stems = [ENDING.sub("", name).replace("/", "_") for name in names]
    if len({stem.lower() for stem in stems}) < len(stems):
        raise ValueError("Two FLAIRs would give their results one name. Rename one of them.")
    rows, lines = [], []
    with output_folder(folder, overwrite) as staged:
        for i, scan in enumerate(progress(cohort, "Scans", len(cohort))):
            found = fitted.segment(scan, icv=icv[i] if icv else None, **settings)
            row, line = {"scan": scan.name, **found.burden}, f"{scan.name}: {found!r}."
            if scan.lesions is not None:
                row["dice"] = dice(found.mask, scan.lesions)
                line += f" Dice {row['dice']:.2f}."
            _write_scan(scan, found, staged, stems[i])
            rows.append(row)
            lines.append(line)
        write_csv(pd.DataFrame(rows), staged / "burden.csv")
        return "\n".join(lines), sorted(folder / path.name for path in staged.iterdir())


def _write_scan(scan: Scan, found: Lesions, folder: Path, stem: str) -> None:
    def draw() -> Figure:
        figure = Figure((12, 6.8), layout="constrained")
        ax = pl.lesions(scan, found, ax=figure.add_subplot())
        ax.set_title(f"{scan.name}\n{found!r}", parse_math=False)
        return figure

    assert scan.grid is not None
    scan.grid.write(found.probability, folder / f"{stem}_probability.nii.gz")
    for name, labels in ("lesions", found.labels), ("ventricles", found.ventricles):
        scan.grid.write(labels.astype(np.uint8), folder / f"{stem}_{name}.nii.gz", ("label",))
    write_figure(draw, folder / f"{stem}.png")
