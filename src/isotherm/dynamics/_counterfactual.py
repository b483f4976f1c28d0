"""Forecasts under two scenarios, and the resamples behind their band."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from isotherm.core import imap, members

_FEWEST_TO_RESAMPLE = 8


@dataclass(frozen=True, eq=False)
class Counterfactual:
    """Forecasts under two scenarios, with a column a feature.

    Attributes
    ----------
    treated, untreated
        Under the scenario and the baseline, with a row for each subject and horizon.
    effect, lower, upper
        Their mean difference at each horizon, and its band.
    step
        The time from one horizon to the next.
    """

    treated: pd.DataFrame
    untreated: pd.DataFrame
    effect: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame
    step: float


def margin(
    effect: Callable[[np.ndarray, np.ndarray], np.ndarray],
    subjects: np.ndarray,
    count: int,
    level: float,
    seed: int,
) -> np.ndarray:
    """Half the band around effect(rows, their subjects), from `count` resamples of the steps."""
    n, is_few = len(subjects), len(np.unique(subjects)) < _FEWEST_TO_RESAMPLE
    units = np.arange(n) // max(1, round(n ** (1 / 3) / 2)) if is_few else subjects
    groups = [rows for rows in members(units) if len(rows)]

    def resampled(draw: int) -> np.ndarray:
        chosen = np.random.default_rng([seed, draw]).integers(len(groups), size=len(groups))
        parts = [groups[i] for i in chosen]
        rows, copies = np.concatenate(parts), np.repeat(range(len(parts)), list(map(len, parts)))
        return effect(rows, subjects[rows] if is_few else copies)

    spread = np.std(list(imap(resampled, range(count), "Resamples")), axis=0, ddof=1)
    return spread * stats.t.ppf((1 + level) / 2, min(count, len(groups)) - 1)
