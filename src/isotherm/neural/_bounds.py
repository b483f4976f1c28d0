"""Ghadimi and Lan's bound on stochastic gradient descent, for a sigmoid layer with squared loss.

The bound is on the expected squared gradient after a random number of steps of one size.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from isotherm.core import Matrix, as_matrix, top_eigenpairs
from isotherm.neural._design_settings import Settings, Widths

# The most that (y - sigmoid(z))² can slope and bend, for y from 0 to 1.
SLOPE, CURVATURE = 8 / 27, 0.155
_ROUNDING = 1e-12  # so that a network meets its own score


class Moments(NamedTuple):
    """The trace and largest eigenvalue of E[xx'], for inputs of which some are set to 0."""

    trace: float
    largest: float


Inputs = Callable[[float], Moments]
"""A layer's inputs: their moments, given the share that is kept."""


class Layer(NamedTuple):
    """The most that the loss can fall, its gradient's Lipschitz constant, and a batch's noise."""

    gap: float
    smoothness: float
    variance: float

    @classmethod
    def of(cls, inputs: Moments, n_outputs: int, batch_size: int, keep: float = 1) -> Layer:
        """A layer that starts from zero weights, and keeps this share of its outputs."""
        return cls(
            keep * n_outputs / 4,
            keep * CURVATURE * inputs.largest,
            keep * n_outputs * SLOPE**2 * inputs.trace / batch_size,
        )

    def learning_rate(self, n_steps: float) -> float:
        """The step size that balances descent against noise."""
        balanced = math.sqrt(2 * self.gap / (self.smoothness * self.variance * n_steps))
        return min(1 / self.smoothness, balanced)

    def bound(self, n_steps: float) -> float:
        """The most that the squared gradient can average over these steps."""
        rate = self.learning_rate(n_steps)
        reach = self.smoothness * rate
        return (2 * self.gap / (n_steps * rate) + reach * self.variance) / (2 - reach)

    def steps_needed(self, target: float) -> int:
        """The fewest steps whose bound meets the target.

        With x² = 2 gap smoothness / (variance steps), the bound over the variance is 2x / (2 - x)
        up to x = 1, where the step size stops growing, and 1 + x² beyond.
        """
        ratio = target * (1 + _ROUNDING) / self.variance
        squared = (2 * ratio / (2 + ratio)) ** 2 if ratio <= 2 else ratio - 1
        return max(1, math.ceil(2 * self.gap * self.smoothness / (self.variance * squared)))


class Training(NamedTuple):
    """All that sets a network's bounds, apart from its hidden widths."""

    settings: Settings
    inputs: Inputs

    def layers(self, widths: Widths) -> list[Layer]:
        """Each layer as if it were alone, which is a heuristic if there are several."""
        settings, sizes = self.settings, [*widths, self.settings.n_outputs]
        keeps = [1 - settings.input_dropout, *[1 - settings.dropout] * len(widths), 1]
        return [
            Layer.of(inputs(keeps[k]), sizes[k], settings.batch_size, keeps[k + 1])
            for k, inputs in enumerate(self._feeds(widths))
        ]

    def autoencoders(self, widths: Widths) -> list[Layer]:
        """For each hidden layer, the problem of restoring its inputs from a masked copy."""
        settings, sizes = self.settings, [self.settings.n_inputs, *widths]
        return [
            Layer.of(inputs(1 - settings.denoising), sizes[k], settings.batch_size)
            for k, inputs in enumerate(self._feeds(widths)[:-1])
        ]

    def score(self, widths: Widths, n_steps: int) -> float:
        """The largest bound of any layer."""
        return max(layer.bound(n_steps) for layer in self.layers(widths))

    def _feeds(self, widths: Widths) -> list[Inputs]:
        return [self.inputs, *(partial(halves, width) for width in widths)]


def halves(size: int, keep: float) -> Moments:
    """Inputs that are all ½, as a sigmoid layer gives at the start."""
    return Moments(keep * size / 4, keep * (keep * size + 1 - keep) / 4)


def measured(X: Any, n_inputs: int, is_target: bool) -> Inputs:
    """The moments of a data matrix, in a few passes over its rows for each share kept."""
    matrix = as_matrix(X)
    (n_rows, width), summary = matrix.shape, matrix.summary
    low, high = summary.lows.min(), summary.highs.max()
    if width != n_inputs:
        raise ValueError(f"X has {width:,} features, but n_inputs is {n_inputs:,}.")
    span = f"X runs from {low:.3g} to {high:.3g}"
    if not 1e-12 <= max(-low, high) <= 1e12:
        raise ValueError(f"{span}, and its largest size must be from 1e-12 to 1e12. Rescale it.")
    if is_target and (low < 0 or high > 1 + 1e-6):  # a scaler may round to just over 1
        raise ValueError(f"{span}, but pre-training restores values from 0 to 1. Rescale it.")
    squares = summary.variances + summary.means**2
    start = np.random.default_rng(0).standard_normal((width, 8))

    @cache
    def moments(keep: float) -> Moments:
        def apply(vectors: np.ndarray) -> np.ndarray:
            whole = matrix.total(partial(_gram_times, vectors)) / n_rows
            return keep * (keep * whole + (1 - keep) * squares[:, None] * vectors)

        values, _ = top_eigenpairs(apply, start, 1, 1e-7)
        return Moments(float(keep * squares.sum()), float(values[0]))

    return moments


def _gram_times(vectors: np.ndarray, rows: Matrix) -> np.ndarray:
    return rows.values.T @ (rows.values @ vectors)
