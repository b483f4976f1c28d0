"""The baseline: a random forest that sees one pixel at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from isotherm.core import RandomState, check_integer
from isotherm.embed import ProbabilityForest
from isotherm.neural import Crops, Segmenter, TileFunction

_N_CROPS, _SIDE, _KEPT_OF_A_CROP, _LEAST_IN_A_LEAF = 4096, 8, 8, 10


class PixelForest(Segmenter):
    """Label each pixel from its own bands. It is used like `FusionSegmenter`, without PyTorch.

    Parameters
    ----------
    n_estimators
        The number of trees.
    modality_dropout
        The share of training pixels that lose some modalities, so that the model can do without.
    random_state, n_jobs, verbose
        The seed, the number of threads, and whether to show progress.
    """

    def __init__(
        self,
        n_estimators: int = 40,
        *,
        modality_dropout: float = 0.5,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.modality_dropout = modality_dropout
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn(self, crops: Crops) -> None:
        check_integer("n_estimators", self.n_estimators)
        values, codes = self._examples(crops, _N_CROPS, _SIDE)
        known = np.flatnonzero(codes >= 0)
        known = crops.rng.choice(known, min(len(known), _N_CROPS * _KEPT_OF_A_CROP), replace=False)
        self._forest = ProbabilityForest.fit(
            _rows(values)[known],
            codes.ravel()[known],
            len(self.classes_),
            n_estimators=self.n_estimators,
            min_samples_leaf=_LEAST_IN_A_LEAF,
            seed=int(crops.rng.integers(2**31)),
        )

    def _tiling(self) -> tuple[int, int]:
        return 64, 0

    @contextmanager
    def _predicting(self) -> Iterator[TileFunction]:
        def probabilities(tiles: np.ndarray) -> np.ndarray:
            shares = self._forest.probabilities(_rows(tiles))
            return np.moveaxis(shares.reshape(len(tiles), *tiles.shape[2:], -1), -1, 1)

        yield probabilities


def _rows(tiles: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(tiles, 1, -1)).reshape(-1, tiles.shape[1])
