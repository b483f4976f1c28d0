"""How large a network can be, before its training can no longer be shown to converge."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from isotherm.neural._bounds import Inputs, Layer, Training, halves, measured
from isotherm.neural._design_settings import Settings, Widths
from isotherm.neural._proposal import NetworkDesign

Layers = dict[tuple[int, int], Layer]


def design_network(
    n_inputs: int,
    n_outputs: int,
    n_samples: int,
    *,
    n_layers: int | Sequence[int] | None = None,
    widths: int | Sequence[int] | None = None,
    epochs: int = 50,
    batch_size: int = 32,
    input_dropout: float = 0,
    dropout: float = 0,
    n_unlabeled: int = 0,
    denoising: float = 0.3,
    tol: float | None = None,
    reference: int | Sequence[int] | None = None,
    reference_samples: int | None = None,
    confidence: float | None = None,
    n_runs: int = 1,
    min_width: int | None = None,
    max_width: int = 4096,
    max_parameters: int | None = None,
    X: Any = None,
) -> NetworkDesign:
    """Propose the widest fully connected networks that a budget of training supports.

    A network's score is the largest of its layers' bounds on the mean squared gradient, for sigmoid
    units, squared loss and plain stochastic gradient descent. It is rigorous for one layer and a
    heuristic for more. The approach is Ithapu, Ravi and Singh's and the bound Ghadimi and Lan's;
    the constants are isotherm's own.

    Parameters
    ----------
    n_inputs, n_outputs, n_samples
        The sizes of the input and output, and the number of labelled rows.
    n_layers
        The layers of weights: one depth or several. By default each of 2 to 5.
    widths
        Hidden widths to score in place of a search, which tells the budget that they need.
    epochs, batch_size
        Training takes epochs * n_samples // batch_size steps.
    input_dropout, dropout
        The shares of inputs and of hidden units that are dropped.
    n_unlabeled, denoising
        The rows for pre-training, if any, and the share of inputs that it drops. Pre-training is
        scored, but does not limit the widths.
    tol
        The score to meet. By default 1, which is only a convention.
    reference, reference_samples
        In place of `tol`, the score of these hidden widths with that many rows (by default
        `n_samples`) and the other settings unchanged.
    confidence, n_runs
        Require this probability that one of so many runs is within the tolerance. By default the
        mean has to be.
    min_width, max_width
        Limits on the search. The least is by default `n_outputs`.
    max_parameters
        The most weights and biases. A depth that cannot keep within it is left out.
    X
        Rows of inputs, scaled as for training. Without them, every input is taken to be ½.

    Examples
    --------
    >>> design_network(784, 10, 60_000).widths
    (106,)
    >>> print(design_network(784, 10, 60_000, widths=[256]).sentences()[1])
    It needs 539,195 steps: 345,085 samples for 50 epochs.
    """
    arguments = {name: value for name, value in locals().items() if name != "X"}
    return _Calculator(Settings.checked(arguments), X).design()


class _Calculator:
    def __init__(self, settings: Settings, X: Any) -> None:
        self.settings, self.n_steps = settings, settings.steps(settings.n_samples)
        inputs: Inputs = partial(halves, settings.n_inputs)
        if X is not None:
            inputs = measured(X, settings.n_inputs, is_target=settings.n_unlabeled > 0)
        self.training, self.target = Training(settings, inputs), settings.tol or 1.0
        if settings.reference is not None:
            budget = settings.steps(settings.reference_samples or settings.n_samples)
            self.target = self.training.score(settings.reference, budget)
        if settings.confidence is not None:  # by Markov's inequality, for each run
            self.target *= (1 - settings.confidence) ** (1 / settings.n_runs)

    def design(self) -> NetworkDesign:
        found = {len(widths) + 1: widths for widths in self.candidates()}
        networks = pd.DataFrame(map(self.row, found.values()), pd.Index(found, name="n_layers"))
        # The score hardly changes with depth, but deep sigmoid networks learn far more slowly.
        meets = networks["meets"]
        best = meets.idxmax() if meets.any() else networks["score"].idxmin()
        layers = _numbered(found, self.training.layers)
        ends = self.n_steps, networks["steps_needed"][best]
        return NetworkDesign(
            int(best),
            self.n_steps,
            self.target,
            networks,
            self.supervised(found, layers),
            self.pretraining(found),
            _curves(layers, np.geomspace(max(1, min(ends) / 30), 30.0 * max(ends), 50)),
            self.settings,
        )

    def candidates(self) -> list[Widths]:
        """The given widths, or the widest of each depth."""
        given, depths = self.settings.widths, self.settings.n_layers or range(2, 6)
        found = [self.widest(depth) for depth in depths] if given is None else [given]
        if not (allowed := list(filter(self.is_allowed, found))):
            raise ValueError(
                f"The smallest network has {min(map(self.n_parameters, found)):,} parameters, "
                f"but max_parameters is {self.settings.max_parameters:,}."
            )
        return allowed

    def widest(self, depth: int) -> Widths:
        """The widest geometric taper that meets the target, or else the narrowest of all."""
        n_inputs, n_outputs = self.settings.n_inputs, self.settings.n_outputs
        most = self.settings.max_width
        least = self.settings.min_width or min(n_outputs, most)
        taper = [n_inputs * (n_outputs / n_inputs) ** (k / depth) for k in range(1, depth)]

        def scaled(factor: float) -> Widths:
            return tuple(min(most, max(least, math.floor(factor * size))) for size in taper)

        def fits(factor: float) -> bool:
            return self.is_allowed(widths := scaled(factor)) and self.meets(self.training, widths)

        return scaled(_last(fits, 2 * most / min(taper, default=1)))

    def meets(self, training: Training, widths: Widths) -> bool:
        return all(own.steps_needed(self.target) <= self.n_steps for own in training.layers(widths))

    def is_allowed(self, widths: Widths) -> bool:
        return self.n_parameters(widths) <= (self.settings.max_parameters or math.inf)

    def n_parameters(self, widths: Widths) -> int:
        return sum((fan_in + 1) * size for fan_in, size in self.shapes(widths))

    def shapes(self, widths: Widths) -> list[tuple[int, int]]:
        return list(pairwise([self.settings.n_inputs, *widths, self.settings.n_outputs]))

    def row(self, widths: Widths) -> dict[str, Any]:
        layers = self.training.layers(widths)
        bounds = [layer.bound(self.n_steps) for layer in layers]
        needed = max(layer.steps_needed(self.target) for layer in layers)
        row = {
            "widths": widths,
            "n_parameters": self.n_parameters(widths),
            "score": max(bounds),
            "limiting_layer": 1 + bounds.index(max(bounds)),
            "meets": needed <= self.n_steps,
            "steps_needed": needed,
            "samples_needed": self.settings.samples(needed),
        }
        is_comparison = self.settings.widths and self.settings.reference is not None
        return row | ({"dropout_needed": self.dropout_needed(widths)} if is_comparison else {})

    def dropout_needed(self, widths: Widths) -> float:
        """The least rate for hidden units, in steps of 0.001, that meets the target."""

        def meets(thousandths: int) -> bool:
            settings = replace(self.settings, dropout=thousandths / 1000)
            return self.meets(self.training._replace(settings=settings), widths)

        least = bisect_left(range(1000), True, key=meets)
        return least / 1000 if least < 1000 else math.nan

    def supervised(self, found: dict[int, Widths], layers: Layers) -> pd.DataFrame:
        shapes = _frame(_numbered(found, self.shapes), ["inputs", "outputs"])
        return shapes.join(_constants(layers, self.n_steps))

    def pretraining(self, found: dict[int, Widths]) -> pd.DataFrame | None:
        if not self.settings.n_unlabeled or max(found) == 1:
            return None
        layers = _numbered(found, self.training.autoencoders)
        needed = [self.settings.samples(own.steps_needed(self.target)) for own in layers.values()]
        table = _constants(layers, self.settings.steps(self.settings.n_unlabeled))
        return table.assign(unlabeled_needed=needed)


def _last(holds: Callable[[float], bool], high: float) -> float:
    """The largest number up to `high` for which a condition holds, or else 0."""
    low = 0.0
    for _ in range(120):  # to rounding, for any sizes that are allowed
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def _numbered[Item](
    found: dict[int, Widths], items: Callable[[Widths], list[Item]]
) -> dict[tuple[int, int], Item]:
    """What each layer of each network has, by depth and layer."""
    return {
        (depth, place): item
        for depth, widths in found.items()
        for place, item in enumerate(items(widths), 1)
    }


def _frame(rows: dict[tuple[int, int], Any], columns: Any) -> pd.DataFrame:
    index = pd.MultiIndex.from_tuples(rows, names=["n_layers", "layer"])
    return pd.DataFrame(list(rows.values()), index, columns)


def _constants(layers: Layers, n_steps: int) -> pd.DataFrame:
    rows = {k: [*own, own.learning_rate(n_steps), own.bound(n_steps)] for k, own in layers.items()}
    return _frame(rows, [*Layer._fields, "learning_rate", "bound"])


def _curves(layers: Layers, steps: np.ndarray) -> pd.DataFrame:
    index = pd.Index(np.unique(steps.round()), name="n_steps")
    return _frame({key: list(map(own.bound, index)) for key, own in layers.items()}, index).T
