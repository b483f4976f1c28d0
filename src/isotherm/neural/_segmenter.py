"""A network that labels each pixel from whichever modalities are present."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from isotherm.core import RandomState, check_choice, check_integer
from isotherm.neural._model import Neural
from isotherm.neural._network import arrays, tensors
from isotherm.neural._scenes import UNLABELLED, Crops
from isotherm.neural._segformer import SIZES, FusionNetwork, first_weights
from isotherm.neural._segmentation import Segmenter, TileFunction
from isotherm.neural._training import train

_COARSEST = 32  # pixels in a cell of the last stage


class FusionSegmenter(Neural, Segmenter):
    """Label each pixel of a scene from radar, optical and other images, any of which may be absent.

    The network is SegFormer (Xie et al. 2021), trained from scratch. A scene is a dict from each
    modality's name to its bands by rows by columns, with NaN where there is no data.

    Parameters
    ----------
    fusion
        "early" stacks all bands into one encoder. "middle" gives each modality its own first two
        stages, and "late" all four.
    size
        "small" has half a million weights. "b0" is the paper's, with 3.7 million.
    modality_dropout
        The share of training crops that lose some modalities, so that the model can do without.
    crop_size
        The side of a training crop in pixels, a multiple of 32. It bounds the context that is used.
    batch_size, max_iter, learning_rate
        The crops in a step, the number of steps, and Adam's step size.
    device
        "auto" is a CUDA GPU if there is one.
    random_state, n_jobs, verbose
        The seed, the number of threads, and whether to show progress.

    Attributes
    ----------
    classes_, bands_
        The labels that were seen, and the number of bands of each modality.
    history_
        The training loss, by step.
    """

    def __init__(
        self,
        fusion: str = "early",
        *,
        size: str = "small",
        modality_dropout: float = 0.5,
        crop_size: int = 64,
        batch_size: int = 16,
        max_iter: int = 1500,
        learning_rate: float = 3e-3,
        device: Any = "auto",
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        verbose: bool | int | None = None,
    ) -> None:
        self.fusion = fusion
        self.size = size
        self.modality_dropout = modality_dropout
        self.crop_size = crop_size
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.device = device
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn(self, crops: Crops) -> None:
        self._check_steps()
        check_choice("fusion", self.fusion, ["early", "middle", "late"])
        check_choice("size", self.size, list(SIZES))
        check_integer("crop_size", self.crop_size, _COARSEST)
        if self.crop_size % _COARSEST:
            raise ValueError(f"crop_size must be a multiple of {_COARSEST}, not {self.crop_size}.")
        self._layout = self.size, self.fusion, self.crop_size
        with self._running() as device:
            network = self._network(device, crops.rng)
            weights = dict(network.named_parameters())

            def losses() -> Iterator[Tensor]:
                while True:
                    values, codes = self._examples(crops, self.batch_size, self.crop_size)
                    _turn(values, codes, crops.rng)
                    scores = network(_channels_last(values, device), crops.rng)
                    yield loss(scores, torch.tensor(codes, device=device))

            self.history_ = train(
                list(weights.values()),
                losses(),
                None,
                learning_rate=self.learning_rate,
                max_iter=self.max_iter,
                weight_decay=0.05,
            )
            self._weights = dict(zip(weights, arrays(weights.values()), strict=True))

    def _network(self, device: torch.device, rng: np.random.Generator | None = None) -> Any:
        """With the fitted weights, or with new ones from `rng`."""
        size, fusion, _ = self._layout
        with torch.device("meta"):  # so that PyTorch's own generator is left alone
            bands = list(self.bands_.values())
            network = FusionNetwork(bands, len(self.classes_), SIZES[size], fusion)
        weights = self._weights if rng is None else first_weights(network, rng)
        placed = dict(zip(weights, tensors(weights.values(), device), strict=True))
        network.load_state_dict(placed, assign=True)
        return network

    def _tiling(self) -> tuple[int, int]:
        crop = self._layout[2]
        return crop, crop // 2

    @contextmanager
    def _predicting(self) -> Iterator[TileFunction]:
        def probabilities(tiles: np.ndarray) -> np.ndarray:
            with self._running():
                scores = network(_channels_last(tiles, device))
                return scores.permute(0, 3, 1, 2).contiguous().softmax(1).numpy(force=True)

        with self._running() as device:
            network = self._network(device)
        yield probabilities


def loss(scores: Tensor, codes: Tensor) -> Tensor:
    """Cross-entropy plus what soft Dice lacks of 1, over the labelled pixels."""
    # With the classes first, sums over them run along whole rows of pixels.
    logs = scores.flatten(0, 2).T.contiguous().log_softmax(0)
    codes = codes.flatten()
    truth = (codes == torch.arange(len(logs), device=codes.device)[:, None]).to(logs.dtype)
    found, counts = logs.exp() * (codes != UNLABELLED), truth.sum(1)
    dice = (2 * (found * truth).sum(1) + 1) / (found.sum(1) + counts + 1)
    return 1 - dice.mean() - (logs * truth).sum() / counts.sum().clamp(1)


def _turn(values: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> None:
    """Give each crop one of a square's eight symmetries."""
    for place, (down, across, is_swapped) in enumerate(rng.choice([1, -1], (len(codes), 3))):
        for own in (values, codes):
            flipped = own[place][..., ::down, ::across]
            own[place] = flipped.swapaxes(-1, -2) if is_swapped > 0 else flipped


def _channels_last(values: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(values).to(device).permute(0, 2, 3, 1).contiguous()
