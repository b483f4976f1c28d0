"""What models that label pixels have in common. It needs no PyTorch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from isotherm.core import RandomState, as_seed, check_number, examples, working
from isotherm.neural._scenes import UNLABELLED, Crops, Scene, some_rows, spans
from isotherm.neural._tiles import blend

type TileFunction = Callable[[np.ndarray], np.ndarray]

_FURTHEST = 10  # standard deviations, beyond which an undeclared fill value would swamp the rest
_MOST_OUTSIDE, _RIDGE = 1 / 3, 3e-3


class Segmenter(BaseEstimator, ABC):
    """Learns from scenes, each a dict from a modality's name to its bands by rows by columns.

    Attributes
    ----------
    classes_
        The labels that were seen.
    bands_
        The number of bands of each modality.
    mean_, scale_
        Each band's mean and standard deviation in training.
    """

    modality_dropout: float
    n_jobs: int | None
    random_state: RandomState
    verbose: bool | int | None

    @abstractmethod
    def _learn(self, crops: Crops) -> None:
        """Check the settings, and fit."""

    @abstractmethod
    def _predicting(self) -> AbstractContextManager[TileFunction]:
        """Give the function from a stack of standardised tiles to their probabilities."""

    @abstractmethod
    def _tiling(self) -> tuple[int, int]:
        """The side of a tile, and the overlap."""

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from a scene and its image of labels, or from a list of each.

        Labels are whole numbers, and negative where unknown. NaN in an image means no data.
        """
        check_number("modality_dropout", self.modality_dropout, 0, 1)
        crops = Crops(X, y, np.random.default_rng(as_seed(self.random_state)))
        sample = np.ma.masked_invalid(crops.draw(256, 16)[0].astype(np.float64))
        mean, scale = sample.mean(axis=(0, 2, 3)), sample.std(axis=(0, 2, 3))
        is_empty = np.ma.getmaskarray(mean)
        if empty := [name for name, own in spans(crops.bands).items() if is_empty[own].all()]:
            raise ValueError(f"There is no data for {examples(empty)} where there are labels.")
        self.bands_, self.classes_ = crops.bands, crops.classes
        self.mean_, self.scale_ = (own.filled(0).astype(np.float32) for own in (mean, scale))
        bands = (sample[:, k].compressed() for k in range(len(mean)))
        self._ranges = np.array(
            [np.quantile(own if len(own) else 0, [0.01, 0.99]) for own in bands]
        )
        scaled = self._scaled(sample.filled(np.nan))
        self._whiteners = [_whitener(scaled[:, own]) for own in spans(self.bands_).values()]
        with working(self.n_jobs, self.verbose):
            self._learn(crops)
        return self

    def strips(self, X: Any, *, check_units: bool = True) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield spans of rows with their probabilities, so that no scene need fit in memory.

        With `check_units`, it is an error if a third of a modality's values are beyond
        nearly all of those in training.
        """
        check_is_fitted(self)
        scene = Scene.of(X)
        for name, image in scene.images.items():
            if name not in self.bands_:
                raise ValueError(f"The model knows {examples(self.bands_)}, but not {name!r}.")
            if image.shape[0] != (n_bands := self.bands_[name]):
                raise ValueError(
                    f"{name!r} has {image.shape[0]} bands, but the model learned from {n_bands}."
                )
            if check_units:
                self._check_units(name, some_rows(image))
        return self._strips(scene)

    def predict_proba(self, X: Any, *, check_units: bool = True) -> np.ndarray:
        """Classes by rows by columns. Any modalities may be left out; without all, it is NaN."""
        return np.concatenate([own for _, own in self.strips(X, check_units=check_units)], axis=1)

    def predict(self, X: Any, *, check_units: bool = True) -> np.ndarray:
        """Each pixel's most probable class, or -1 where there is no data."""
        strips = self.strips(X, check_units=check_units)
        return np.concatenate([self.classes_of(own) for _, own in strips])

    def classes_of(self, probabilities: np.ndarray) -> np.ndarray:
        """What `predict` makes of some probabilities."""
        found = self.classes_.astype(np.int16)[probabilities.argmax(axis=0)]
        return np.where(np.isnan(probabilities[0]), np.int16(UNLABELLED), found)

    def _strips(self, scene: Scene) -> Iterator[tuple[slice, np.ndarray]]:
        def read(rows: slice) -> np.ndarray:
            return scene.window(self.bands_, rows, slice(None))

        def probabilities(tiles: np.ndarray) -> np.ndarray:
            has_data = np.isfinite(tiles).any(axis=1, keepdims=True)
            if not has_data.any():
                return np.full((len(tiles), len(self.classes_), *tiles.shape[2:]), np.nan)
            return np.where(has_data, model(self._standardised(tiles)), np.nan)

        with working(self.n_jobs, self.verbose), self._predicting() as model:
            yield from blend(probabilities, read, scene.shape, *self._tiling())

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        weights = np.divide(1, self.scale_, np.zeros_like(self.scale_), where=self.scale_ > 0)
        with np.errstate(all="ignore"):
            return (values - self.mean_[:, None, None]) * weights[:, None, None]

    def _standardised(self, values: np.ndarray) -> np.ndarray:
        """Each modality's bands, whitened and 0 without data, and then the share that have data."""
        scaled = self._scaled(values)
        known = np.isfinite(scaled)
        scaled = np.where(known, scaled.clip(-_FURTHEST, _FURTHEST), 0)
        parts = []
        for span, whitener in zip(spans(self.bands_).values(), self._whiteners, strict=True):
            own = scaled[:, span]
            white = (whitener @ own.reshape(*own.shape[:2], -1)).reshape(own.shape)
            parts += [white, known[:, span].mean(1, np.float32, keepdims=True)]
        return np.concatenate(parts, axis=1)

    def _check_units(self, name: str, sample: np.ndarray) -> None:
        low, high = self._ranges[spans(self.bands_)[name]].T[:, :, None]
        outside = (sample < low) | (sample > high)
        if outside.sum() > _MOST_OUTSIDE * np.isfinite(sample).sum():
            band = int(outside.sum(axis=1).argmax())
            raise ValueError(
                f"{name!r} is unlike what the model learned from: its band {band + 1} is near "
                f"{np.nanmedian(sample[band]):.4g}, and ran from {low[band, 0]:.4g} to "
                f"{high[band, 0]:.4g}. Give it in the same units, with the same offset. To go on "
                "regardless, pass --any-values, or check_units=False."
            )

    def _examples(self, crops: Crops, n: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Crops to learn from, some with modalities dropped, and their pixels' classes."""
        values, codes = crops.draw(n, size)
        crops.drop_modalities(values, self.modality_dropout)
        codes[~np.isfinite(values).any(axis=1)] = UNLABELLED
        return self._standardised(values), codes


def _whitener(crops: np.ndarray) -> np.ndarray:
    """Bands rise and fall together with the light, and what sets ground apart is their contrast."""
    pixels = np.moveaxis(crops, 1, -1)
    pixels = np.nan_to_num(pixels[np.isfinite(pixels).any(axis=-1)]).clip(-_FURTHEST, _FURTHEST)
    variances, axes = np.linalg.eigh(pixels.T @ pixels / len(pixels))
    return ((axes / np.sqrt(variances + _RIDGE)) @ axes.T).astype(np.float32)
