"""What all neural estimators have in common."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from isotherm.core import (
    Matrix,
    RandomState,
    as_seed,
    blocks,
    check_integer,
    check_number,
    n_threads,
    working,
)
from isotherm.neural._rows import Scaling

_HEIGHT = 2048  # rows whose activations stay in the cache


class Neural:
    """The settings of training, and the device and threads that it runs on."""

    hidden_layer_sizes: Any
    learning_rate: float
    batch_size: int
    max_iter: int
    device: Any
    n_jobs: int | None
    random_state: RandomState
    verbose: bool | int | None

    def _check_training(self) -> np.random.Generator:
        """Check the settings, and return the source of every random draw."""
        if np.ndim(self.hidden_layer_sizes) != 1:
            raise ValueError(
                "hidden_layer_sizes must list the layers' widths, such as (256, 128), not "
                f"{self.hidden_layer_sizes!r}."
            )
        for width in self.hidden_layer_sizes:
            check_integer("Each of hidden_layer_sizes", width)
        self._check_steps()
        return np.random.default_rng(as_seed(self.random_state))

    def _check_steps(self) -> None:
        check_number("learning_rate", self.learning_rate, exclusive=True)
        check_integer("batch_size", self.batch_size, 2)
        check_integer("max_iter", self.max_iter)

    @contextmanager
    def _running(self) -> Iterator[torch.device]:
        """Yield the device. PyTorch's threads are the process's, so they are put back."""
        device, outer = _device(self.device), torch.get_num_threads()
        with working(self.n_jobs, self.verbose), torch.inference_mode(False), torch.no_grad():
            torch.set_num_threads(n_threads() if self.n_jobs else min(outer, n_threads()))
            try:
                yield device
            finally:
                torch.set_num_threads(outer)


def _device(wanted: Any) -> torch.device:
    if wanted == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=wanted).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise ValueError(
            f"device={wanted!r} cannot be used. Choose 'auto', 'cpu' or a GPU that is present: "
            + str(error).partition("\n")[0]
        ) from None


def through(
    function: Callable[..., Tensor], values: np.ndarray, device: torch.device, *beside: np.ndarray
) -> np.ndarray:
    """The function's result for the rows of `values`, and of the arrays `beside` them."""
    out = np.empty(0)
    for rows in blocks(len(values), _HEIGHT):
        given = (torch.tensor(own[rows], device=device) for own in (values, *beside))
        part = function(*given).numpy(force=True)
        # Parts that were kept to be joined would pin the freed activations between them.
        out = out if rows.start else np.empty((len(values), *part.shape[1:]), part.dtype)
        out[rows] = part
    return out


def in_blocks(
    function: Callable[..., Tensor],
    matrix: Matrix,
    scaling: Scaling,
    device: torch.device,
    *beside: np.ndarray,
) -> np.ndarray:
    """`through` for all of a matrix, of which few rows are scaled at a time."""
    parts = []
    for span in blocks(matrix.shape[0], max(_HEIGHT, 2**22 // matrix.shape[1])):
        values = scaling.apply(matrix.rows(np.arange(span.start, span.stop)))
        parts.append(through(function, values, device, *(own[span] for own in beside)))
    return np.concatenate(parts)
