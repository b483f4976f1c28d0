"""Imaging mass cytometry: hot pixels, stripes along the scan lines, and slow drift."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.fft import dct, idct

from isotherm.applications.cytometry._detrend import FEWEST_CELLS, detrend
from isotherm.core import RandomState, check_number, imap, working

_N_STRIPS = 8
_NARROWEST, _SHORTEST = 128, 32
_DIMMEST_STRIP = 20
_BAND = 31
_LAYER = 31
_BLOCK = 4


@dataclass(frozen=True, eq=False)
class ImageDrift:
    """What is wrong with an image.

    Attributes
    ----------
    hot_pixels
        A row for each: its `channel` (a position), `row`, `column`, `value` and `replacement`.
    stripes
        The gain of each scan line, rows by channels.
    slow
        If asked for, the slow drift's gains, rows by channels.
    control
        With it, the same trend found across the lines, where there can be no drift.
    """

    hot_pixels: pd.DataFrame
    stripes: pd.DataFrame
    slow: pd.DataFrame | None = None
    control: pd.DataFrame | None = None

    def __repr__(self) -> str:
        table = self.table().median()
        text = f"Hot pixels: {len(self.hot_pixels):,}. Stripes: {table['stripes']:.1%}"
        if self.slow is not None:
            text += (
                f". Slow drift: {table['fold_change']:.2f}-fold, against "
                f"{table['control_fold_change']:.2f}-fold from left to right, where none can be"
            )
        return text

    @property
    def gains(self) -> pd.DataFrame:
        """All that each row of each channel is divided by."""
        return self.stripes if self.slow is None else self.stripes * self.slow

    def table(self) -> pd.DataFrame:
        """A row a channel. `stripes` is the standard deviation of their log gains."""
        n_hot = np.bincount(self.hot_pixels["channel"], minlength=self.stripes.shape[1])
        table = pd.DataFrame({"hot_pixels": n_hot, "stripes": np.log(self.stripes).std()})
        for name, gains in (("fold_change", self.slow), ("control_fold_change", self.control)):
            if gains is not None:
                table[name] = gains.max() / gains.min()
        return table.rename_axis("channel")

    def correct(self, image: Any) -> np.ndarray:
        """The image without these faults, in single precision."""
        stack, gains = _stack(image), self.gains.to_numpy(np.float32).T
        if stack.shape[:2] != gains.shape:
            raise ValueError(
                f"The gains are for (channels, rows) = {gains.shape}, not {stack.shape[:2]}."
            )
        _replace(stack, self.hot_pixels)
        stack /= gains[..., None]
        return stack.reshape(np.shape(image))


def image_drift(
    image: Any,
    channels: Sequence[str] | None = None,
    *,
    hot_pixels: float | None = 50,
    stripes: bool = True,
    slow: bool = False,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> ImageDrift:
    """Find the faults of an image that was ablated row by row.

    Parameters
    ----------
    image
        Raw counts, channels by rows by columns, or one channel alone.
    channels
        Their names.
    hot_pixels
        A pixel is hot if it is this many counts above its brightest neighbour, and twice as
        bright. It takes that neighbour's value. None leaves them.
    stripes
        Whether to find the gain of each scan line.
    slow
        Whether to find slow drift. A true gradient down the image looks the same, and would go too.
    random_state, n_jobs
        The seed of the slow drift's clusters, and the number of threads.
    """
    check_number("hot_pixels", hot_pixels, also=[None])
    stack = _stack(image)
    names = pd.RangeIndex(len(stack)) if channels is None else pd.Index(channels)
    if len(names) != len(stack):
        raise ValueError(f"There are {len(names)} names for {len(stack)} channels.")
    if stripes and (stack.shape[1] < _SHORTEST or stack.shape[2] < _NARROWEST):
        stripes = False
        warnings.warn(
            f"Telling stripes from tissue takes {_SHORTEST} rows of {_NARROWEST} pixels, so any "
            "stripes were left.",
            stacklevel=2,
        )
    with working(n_jobs):
        hot = _hot_pixels(stack, np.inf if hot_pixels is None else hot_pixels)
        _replace(stack, hot)
        lines = np.exp(_stripes(stack)) if stripes else np.ones(stack.shape[:2])
        stack /= lines[..., None]
        trends = [_slow(own, random_state) for own in (stack, stack.swapaxes(1, 2)) if slow]
    return ImageDrift(hot, *(pd.DataFrame(own, columns=names) for own in (lines.T, *trends)))


def _stack(image: Any) -> np.ndarray:
    """A checked copy."""
    stack = np.array(image, np.float32, ndmin=3)
    if np.ndim(image) not in (2, 3) or not stack.size:
        raise ValueError(f"An image is channels by rows by columns, not shape {np.shape(image)}.")
    if not np.isfinite(stack.sum(dtype=float)):
        raise ValueError("The image has missing or infinite values.")
    return stack


def _hot_pixels(stack: np.ndarray, threshold: float) -> pd.DataFrame:
    around = np.delete(np.argwhere(np.ones((3, 3))), 4, axis=0)

    def search(channel: int) -> pd.DataFrame:
        plane = stack[channel]
        rows, columns = np.nonzero(plane > threshold)
        padded, values = np.pad(plane, 1), plane[rows, columns]
        brightest = np.max([padded[rows + i, columns + j] for i, j in around], axis=0)
        is_hot = values > brightest + np.maximum(brightest, threshold)
        found = {"row": rows, "column": columns, "value": values, "replacement": brightest}
        return pd.DataFrame({"channel": channel} | {k: own[is_hot] for k, own in found.items()})

    return pd.concat(imap(search, range(len(stack))), ignore_index=True)


def _replace(stack: np.ndarray, hot: pd.DataFrame) -> None:
    stack[hot["channel"], hot["row"], hot["column"]] = hot["replacement"]


def _stripes(stack: np.ndarray) -> np.ndarray:
    """Log gains, channels by rows: those of the summed channels, and what each adds to them."""
    starts = np.arange(_N_STRIPS) * stack.shape[2] // _N_STRIPS
    sums = np.maximum(np.add.reduceat(stack, starts, axis=2), 0, dtype=float)
    shared = _common_to_strips(sums.sum(axis=0))
    if len(stack) == 1:
        return shared[None]
    return shared + np.array([_common_to_strips(own / np.exp(shared)[:, None]) for own in sums])


def _common_to_strips(sums: np.ndarray) -> np.ndarray:
    """Stripes run through every strip and tissue does not, so keep the frequencies that agree."""
    logs = np.log1p(sums)
    # A running median follows edges and layers of tissue, which also cross every strip.
    tissue = ndimage.median_filter(logs, (_LAYER, 1), mode="nearest")
    # Strips vote where they hold tissue, and a row needs three of them.
    level = np.expm1(tissue)
    votes = np.minimum(level / max(np.quantile(level, 0.9) / 4, _DIMMEST_STRIP), 1) ** 2
    total = votes.sum(axis=1, keepdims=True)
    shares = votes / np.maximum(total, 3) * np.minimum(total / 3, 1)
    offsets = np.clip(logs - tissue, -1, 1)
    mean = (shares * offsets).sum(axis=1)
    errors = shares * (offsets - mean[:, None]) / np.sqrt(1 - shares)
    common = dct(mean, norm="ortho")
    doubt = (dct(errors, axis=0, norm="ortho") ** 2).sum(axis=1)
    common[0], doubt[0] = 0, doubt[1]
    power, noise = ndimage.uniform_filter1d([common**2, doubt], _BAND)
    signal = np.maximum(power - 1.5 * noise, 0)
    # Stripes are sharp. Broad bands with no fine ones to match them are tissue.
    kept = np.minimum(signal, 2 * signal[len(signal) // 3 :].mean()) / np.maximum(power, 1e-12)
    return idct(kept * common, norm="ortho")


def _slow(stack: np.ndarray, random_state: RandomState) -> np.ndarray:
    """Gains by row, from small blocks of pixels taken as cells."""
    n_channels, height, width = len(stack), stack.shape[1] // _BLOCK, stack.shape[2] // _BLOCK
    if height * width < FEWEST_CELLS:
        raise ValueError(
            f"Slow drift takes {FEWEST_CELLS * _BLOCK**2:,} pixels, and the image has "
            f"{stack[0].size:,}."
        )
    whole = stack[:, : height * _BLOCK, : width * _BLOCK]
    sums = whole.reshape(n_channels, height, _BLOCK, width, _BLOCK).sum(axis=(2, 4))
    middles = np.repeat(np.arange(height) * _BLOCK + (_BLOCK - 1) / 2, width)
    with warnings.catch_warnings():
        # Neighbouring blocks are not independent, as that test takes cells to be.
        warnings.filterwarnings("ignore", "Kinds of cell disagree")
        drift = detrend(sums.reshape(n_channels, -1).T, middles, random_state=random_state)
    return np.exp(drift.log_gains(np.arange(stack.shape[1])))
