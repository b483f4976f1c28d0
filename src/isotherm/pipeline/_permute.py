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
from isotherm.inference import PermutationTest, permutation_test
from isotherm.io import Volumes, write_csv
from isotherm.pipeline._write import write_figure, write_files


@dataclass(frozen=True, eq=False)
class VoxelTest:
    """The `test` of the voxels in `mask`; `n_partial` others are in only some maps."""

    volumes: Volumes
    mask: np.ndarray
    n_partial: int
    test: PermutationTest

    @classmethod
    def of(cls, volumes: Volumes, mask: np.ndarray | None, x: Any, **options: Any) -> "VoxelTest":
        """Test the voxels that all maps have. NaN is missing, and so is 0 without a mask."""
        is_measured = np.isfinite(volumes.values)
        if mask is None:
            is_measured &= volumes.values != 0
            # In maps such as lesion masks, 0 is a value.
            if 2 * is_measured.all(axis=0).sum() < (is_measured.mean(axis=0) >= 0.5).sum() + 1:
                is_measured = np.isfinite(volumes.values) & is_measured.any(axis=0)
        else:
            is_measured &= mask
        if not (tested := is_measured.all(axis=0)).any():
            raise ValueError(
                "No voxel has a value in every map" + " and the mask" * (mask is not None) + "."
            )
        test = permutation_test(volumes.values[:, tested], x, **options)
        return cls(volumes, tested, int(is_measured.any(axis=0).sum() - tested.sum()), test)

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
        partial = f"\n{self.n_partial:,} voxels that some maps lack were left out."
        return repr(self.test).replace(" features are", " voxels are") + partial * bool(
            self.n_partial
        )

    def write(self, folder: Path, notes: list[str], overwrite: bool) -> list[Path]:
        """Write the images, the picture, the peaks and the summary."""
        test, save, text = self.test, self.volumes.write, "\n".join([*notes, self.summary(), ""])
        intent = ("t test", (test.df,)) if test.kind == "t" else ("none",)
        writers: dict[str, Any] = {
            "statistic.nii.gz": partial(save, self.image(test.statistic, 0), intent=intent),
            "pvalue.nii.gz": partial(save, self.image(test.pvalue, 1), intent=("p value",)),
            "peaks.csv": partial(write_csv, self.peaks()),
            "picture.png": partial(write_figure, self.figure),
            "summary.txt": lambda path: path.write_text(text, encoding="utf-8"),
        }
        return write_files(writers, folder, overwrite)
