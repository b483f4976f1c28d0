"""The training loop of every model."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor

# The optimiser classes import PyTorch's compiler, which takes longer than a small fit.
from torch.optim.adam import adam

from isotherm.core import progress

_WARM_UP = 20  # steps
_TOL, _PATIENCE, _CUT, _MOST_CUTS = 2e-3, 4, 0.3, 2


def train(
    weights: list[Tensor],
    losses: Iterator[Tensor],
    held_out: Callable[[], Tensor] | None,
    *,
    learning_rate: float,
    max_iter: int,
    weight_decay: float = 0,
    every: int = 50,
) -> pd.DataFrame:
    """Change the weights by Adam, with a step for each loss, and return both losses' curves.

    `losses` works out each one from a new mini-batch when it is asked. Time is counted in steps,
    so that it suits any number of rows. The held-out rows are scored `every` so many steps. When
    they stop gaining, training goes back to the best weights and slows down, and the third time it
    stops.
    """
    moments = [[torch.zeros_like(own) for own in weights] for _ in range(2)]
    counters = [torch.zeros((), device=own.device) for own in weights]
    best = [own.clone() for own in weights] if held_out else None
    lowest, waited, cuts, curves = float(held_out()) if held_out else math.nan, 0, 0, {}
    total = torch.zeros((), device=weights[0].device)
    for own in weights:
        own.requires_grad_()
    for step in progress(range(1, max_iter + 1), "Training"):
        with torch.enable_grad():
            loss = next(losses)
            slopes = torch.autograd.grad(loss, weights)
        # A fit that uses all its steps must slow down too.
        ramp = min(_CUT**cuts, step / _WARM_UP, 3 * (1 - (step - 1) / max_iter))
        with torch.no_grad():
            adam(
                weights,
                [own.contiguous() for own in slopes],
                *moments,
                [],
                counters,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.99,
                lr=learning_rate * ramp,
                weight_decay=weight_decay,
                decoupled_weight_decay=True,
                eps=1e-8,
                maximize=False,
            )
            total += loss
            if step % every and step < max_iter:
                continue
            score = float(held_out()) if held_out else math.nan
            curves[step] = float(total) / (1 + (step - 1) % every), score
            total.zero_()
            if not math.isfinite(curves[step][0]):
                raise ValueError(f"Training diverged at learning_rate={learning_rate}. Lower it.")
            waited = 0 if score < lowest - _TOL * abs(score) else waited + 1
            if score < lowest:
                best, lowest = [own.clone() for own in weights], score
            is_stuck = best is not None and waited >= _PATIENCE
            is_done = step == max_iter or (is_stuck and cuts == _MOST_CUTS)
            if best is not None and (is_stuck or is_done):
                for own, kept in zip(weights, best, strict=True):
                    own.copy_(kept)
                waited, cuts = 0, cuts + 1
            if is_done:
                break
    for own in weights:
        own.requires_grad_(False)
    steps = pd.Index(curves, name="step")
    return pd.DataFrame(np.array(list(curves.values())), steps, ["training", "held_out"])
