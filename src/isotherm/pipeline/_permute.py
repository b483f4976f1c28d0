"""A permutation test on brain maps, and its files."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import ndimage

from isotherm import pl
from isotherm.core import examples
from isotherm.inference import PermutationTest, permutation_test
from isotherm.io import Volumes, write_csv
from isotherm.pipeline._files import write_figure, write_files, write_summary


@dataclass(frozen=True, eq=False)
class VoxelTest:
    """The `test` of the voxels in `mask`; `n_partial` others are in only some maps.

    `has_zeros` says whether any 0 was taken as a value.
    """

    volumes: Volumes
    mask: np.ndarray
    n_partial: int
    test: PermutationTest
    has_zeros: bool

    @classmethod
    def of(cls, volumes: Volumes, mask: np.ndarray | None, x: Any, **options: Any) -> VoxelTest:
        """Test the voxels that all maps have. NaN is missing, and so is 0 without a mask."""
        is_measured = np.isfinite(volumes.values)
        is_filled = is_measured & (volumes.values != 0)
        zeros_are_values = _zeros_are_values(volumes, is_filled, mask)
        if mask is not None:
            is_measured &= mask
        elif zeros_are_values:
            is_measured &= is_filled.any(axis=0)
        else:
            is_measured = is_filled
        if not (tested := is_measured.all(axis=0)).any():
            raise ValueError(
                "No voxel has a value in every map" + " and the mask" * (mask is not None) + "."
            )
        test = permutation_test(volumes.values[:, tested], x, **options)
        n_partial = int(is_measured.any(axis=0).sum() - tested.sum())
        return cls(volumes, tested, n_partial, test, not is_filled.all(axis=0)[tested].all())

    def image(self, values: np.ndarray, outside: float) -> np.ndarray:
        """Values for the tested voxels, as a volume."""
        volume = np.full(self.mask.shape, outside, float)
        volume[self.mask] = np.nan_to_num(values, nan=outside)
        return volume

    def peaks(self) -> pd.DataFrame:
        """A row for each patch of significant voxels of one sign, at its peak, in millimetres."""
        statistic, pvalue = self.image(self.test.statistic, 0), self.image(self.test.pvalue, 1)
        rows = []
        for signed in (statistic, -statistic):
            patches, count = ndimage.label(
                (pvalue <= self.test.alpha) & (signed > 0), np.ones((3, 3, 3))
            )
            places = (
                ndimage.maximum_position(signed, patches, np.arange(count) + 1) if count else []
            )
            for size, at in zip(np.bincount(patches.ravel())[1:], places, strict=True):
                rows.append(
                    [*(self.volumes.affine @ [*at, 1])[:3], statistic[at], pvalue[at], size]
                )
        table = pd.DataFrame(rows, columns=["x", "y", "z", "statistic", "pvalue", "voxels"])
        return table.sort_values("statistic", key=np.abs, ascending=False, ignore_index=True)

    def figure(self) -> Figure:
        """The statistic with its significant voxels outlined, beside the null distribution."""
        figure, test = Figure((13, 6), layout="constrained"), self.test
        left, right = figure.subplots(1, 2, width_ratios=[2, 1])
        statistic, spacing = self.volumes.upright(self.image(test.statistic, np.nan))
        marked = self.volumes.upright(self.image(test.pvalue <= test.alpha, 0))[0]
        pl.slices(statistic, marked, label=test.kind, spacing=spacing, ax=left)
        title = (
            f"Test of {test.description}\nOutlined: family-wise p ≤ {test.alpha:g}. Left is left."
        )
        left.set_title(title, parse_math=False)
        pl.null_distribution(test, ax=right).set_box_aspect(1)
        return figure

    def summary(self) -> str:
        """The result in words."""
        lines = [
            f"{len(self.volumes.paths):,} maps were read.",
            repr(self.test).replace(" features are", " voxels are"),
            f"{self.n_partial:,} voxels that some maps lack were left out." * bool(self.n_partial),
            "Zeros were taken as values, and not as missing." * self.has_zeros,
        ]
        return "\n".join(filter(None, lines))

    def write(self, folder: Path, notes: list[str], overwrite: bool) -> list[Path]:
        """Write the images, the picture, the peaks and the summary."""
        test, save, text = self.test, self.volumes.write, "\n".join([*notes, self.summary(), ""])
        intent = ("t test", (test.df,)) if test.kind == "t" else ("none",)
        writers: dict[str, Any] = {
            "statistic.nii.gz": partial(save, self.image(test.statistic, 0), intent=intent),
            "pvalue.nii.gz": partial(save, self.image(test.pvalue, 1), intent=("p value",)),
            "peaks.csv": partial(write_csv, self.peaks()),
            "picture.png": partial(write_figure, self.figure),
            "summary.txt": partial(write_summary, text),
        }
        return write_files(writers, folder, overwrite)


def _zeros_are_values(volumes: Volumes, is_filled: np.ndarray, mask: np.ndarray | None) -> bool:
    """Whether 0 is a value throughout the study, as in lesion maps. Stray maps are refused."""

    def refuse(is_odd: Any, fault: str) -> None:
        if is_odd.any():
            raise ValueError(f"These maps {fault}: {examples(np.array(volumes.names)[is_odd])}.")

    pairs = zip(volumes.values, is_filled, strict=True)
    is_binary = np.array([not own.any() or not np.ptp(values[own]) for values, own in pairs])
    if is_binary.all():
        return True
    filled = is_filled.reshape(len(is_filled), -1) if mask is None else is_filled[:, mask]
    if not filled.any():
        return True
    if 2 * is_binary.sum() <= len(is_binary):
        refuse(
            is_binary & is_filled.any(axis=(1, 2, 3)),
            "look like masks, so move them or pass --mask",
        )
    usual = filled.mean(axis=0) >= 0.5
    if 2 * filled.all(axis=0).sum() > usual.sum():
        return False
    shared = filled[:, usual].sum(axis=1)
    overlaps = shared / (filled.sum(axis=1) + usual.sum() - shared).clip(1)
    if np.quantile(overlaps, 0.75, method="higher") >= 0.9:  # the maps have one outline
        refuse(shared < 0.8 * usual.sum(), "are empty or cropped where the others have values")
    if mask is None:
        refuse(~filled.any(axis=1), "are empty, which takes a --mask if it is meant")
    return True
