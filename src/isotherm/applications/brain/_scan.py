"""One subject's images, and their files."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from isotherm.core import examples, extra
from isotherm.io import Volumes, read_volumes

File = str | PathLike[str]


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """A FLAIR volume, with whatever else is known on its grid.

    Parameters
    ----------
    flair
        Corrected for the bias field. Zero or NaN outside the brain, unless `tissues` or `brain`
        say where that is.
    spacing
        The sides of a voxel in mm.
    lesions
        A mask to train on.
    t1
        A T1-weighted volume.
    tissues
        The probabilities of grey matter, white matter and fluid, in that order.
    ventricles, brain
        Masks, to replace those that would be estimated.
    name
        For messages.
    grid
        The FLAIR's file, if there is one. `grid.write` saves a result beside it.
    """

    flair: np.ndarray
    spacing: tuple[float, ...] = (1.0, 1.0, 1.0)
    lesions: np.ndarray | None = None
    t1: np.ndarray | None = None
    tissues: Sequence[np.ndarray] | None = None
    ventricles: np.ndarray | None = None
    brain: np.ndarray | None = None
    name: str = "the scan"
    grid: Volumes | None = None

    def __post_init__(self) -> None:
        if len(shape := np.shape(self.flair)) != 3 or min(shape) < 3:
            raise ValueError(f"A FLAIR must be a volume, but {self.name} has the shape {shape}.")
        if np.shape(self.spacing) != (3,) or not all(0 < side < np.inf for side in self.spacing):
            raise ValueError(f"spacing must be three lengths in mm, not {self.spacing!r}.")
        others = {key: vars(self)[key] for key in ("lesions", "t1", "ventricles", "brain")}
        if self.tissues is not None:
            if len(self.tissues) != 3:
                raise ValueError("tissues must be three maps: grey matter, white matter and fluid.")
            others |= {f"tissues[{i}]": own for i, own in enumerate(self.tissues)}
        for key, own in others.items():
            if own is not None and np.shape(own) != shape:
                raise ValueError(
                    f"{key} is on a different grid from {self.name}: it has {np.shape(own)} "
                    f"voxels, not {shape}. Resample it."
                )
        if self.tissues is not None and (top := max(map(np.nanmax, self.tissues))) > 1.1:
            raise ValueError(
                f"The tissue maps of {self.name} reach {top:g}, but must be probabilities."
            )

    def __repr__(self) -> str:
        return f"Scan of {' x '.join(map(str, self.flair.shape))} voxels: {self.name}"

    @property
    def axes(self) -> np.ndarray:
        """The steps in the array that lead right, forwards and up, as rows."""
        if self.grid is None:
            return np.eye(3, dtype=int)
        leads, signs = extra("nibabel", "imaging").io_orientation(self.grid.affine).astype(int).T
        return np.eye(3, dtype=int)[:, leads] * signs

    def upright(self, volume: np.ndarray) -> np.ndarray:
        """A view of a volume on this grid, with axes that run to the right, front and top."""
        turned = volume.transpose(np.abs(self.axes).argmax(axis=1))
        return np.flip(turned, tuple(np.flatnonzero(self.axes.sum(axis=1) < 0)))

    @property
    def upright_spacing(self) -> np.ndarray:
        """The sides of a voxel in that order."""
        return np.abs(self.axes) @ np.array(self.spacing, float)


def read_scan(
    flair: File,
    *,
    lesions: File | None = None,
    t1: File | None = None,
    tissues: Sequence[File] | None = None,
    ventricles: File | None = None,
    brain: File | None = None,
    lesion_value: int | None = None,
) -> Scan:
    """Read the parts of a `Scan` from NIfTI files, which must share a grid.

    If the file of `lesions` marks several things, `lesion_value` says which are lesions.
    """
    grid = _one_volume(flair)

    def read(path: File | None) -> Any:
        return None if path is None else np.nan_to_num(_one_volume(path, grid).values[0])

    return Scan(
        grid.values[0],
        tuple(np.linalg.norm(grid.affine[:3, :3], axis=0).tolist()),
        None if lesions is None else _marked(read(lesions), lesion_value, lesions),
        read(t1),
        None if tissues is None else [read(path) for path in tissues],
        read(ventricles),
        read(brain),
        str(flair),
        grid,
    )


def _one_volume(path: File, like: Volumes | None = None) -> Volumes:
    if len((found := read_volumes([path], like)).values) > 1:
        raise ValueError(f"{path} holds {len(found.values)} volumes, and must hold one.")
    return found


def _marked(values: np.ndarray, value: int | None, path: File) -> np.ndarray:
    if value is not None:
        return np.rint(values) == value
    if len(levels := np.unique(np.rint(values[values > 0.5]).astype(int))) > 1:
        raise ValueError(
            f"{path} must be a mask of lesions, but holds the values {examples(levels)}. If one "
            "of them marks lesions, name it with --lesion-value."
        )
    return values > 0.5
