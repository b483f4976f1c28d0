"""Events set beside marks, states and zones."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from isotherm.applications.eeg._spans import overlaps
from isotherm.core import examples

BETWEEN = "baseline"


def agreement(events: pd.DataFrame, marks: pd.DataFrame) -> pd.Series:
    """How two tables of `onset`, `duration` and `channel` agree. Any overlap is a match.

    Gives `n_marks`, of which `n_found`; `n_events`, of which `n_unmarked`; `recall`; `precision`.
    """
    n_found, n_marked = _n_matched(marks, events), _n_matched(events, marks)
    scores = {
        "n_marks": len(marks),
        "n_found": n_found,
        "n_events": len(events),
        "n_unmarked": len(events) - n_marked,
        "recall": n_found / len(marks) if len(marks) else np.nan,
        "precision": n_marked / len(events) if len(events) else np.nan,
    }
    return pd.Series(scores, dtype=object)


def asymmetry(rates: pd.Series, zone: Collection[str]) -> float:
    """(inside - outside) / (inside + outside) for the channels' mean rates: from -1 to 1."""
    if unknown := [name for name in zone if name not in rates.index]:
        raise ValueError(f"The rates have no channel {examples(unknown)}.")
    is_inside = rates.index.isin(zone)
    inside, outside = rates[is_inside].mean(), rates[~is_inside].mean()
    return float((inside - outside) / (inside + outside)) if inside + outside > 0 else np.nan


def states_of(events: pd.DataFrame, states: pd.DataFrame) -> pd.Series:
    """The `trial_type` of the period in which each event begins, or "baseline" outside them all.

    Where periods overlap, the shortest counts, as for a seizure during sleep.
    """
    labels, onsets = np.full(len(events), BETWEEN, object), events["onset"].to_numpy()
    for period in states.sort_values("duration", ascending=False).itertuples():
        is_within = (period.onset <= onsets) & (onsets < period.onset + period.duration)
        labels[is_within] = period.trial_type
    return pd.Series(labels, events.index, "category", "state")


def _n_matched(table: pd.DataFrame, other: pd.DataFrame) -> int:
    def by_channel(own: pd.DataFrame) -> dict[str, np.ndarray]:
        spans = own[["onset", "duration"]].to_numpy(float).cumsum(axis=1)
        groups = own.groupby("channel", observed=True).indices
        return {str(name): spans[rows] for name, rows in groups.items()}

    ours, theirs = by_channel(table), by_channel(other)
    return sum(int(overlaps(ours[name], theirs[name]).sum()) for name in ours.keys() & theirs)
