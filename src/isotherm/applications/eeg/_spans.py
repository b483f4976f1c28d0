"""Stretches of a recording, as rows of a start and a stop. The stop is not included."""

import numpy as np

NOWHERE = np.empty((0, 2), np.int64)


def runs(mask: np.ndarray) -> np.ndarray:
    """Where the mask is true."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def union(*parts: np.ndarray, closer_than: float = 1) -> np.ndarray:
    """The spans in order, with those that overlap or lie that close joined."""
    spans = np.concatenate([NOWHERE, *parts])
    if not len(spans):
        return spans
    spans = spans[np.argsort(spans[:, 0])]
    reach = np.maximum.accumulate(spans[:, 1])
    is_apart = spans[1:, 0] - reach[:-1] >= closer_than
    return np.column_stack([spans[np.r_[True, is_apart], 0], reach[np.r_[is_apart, True]]])


def overlaps(spans: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each span, whether it shares a moment with any of the others."""
    begun = np.searchsorted(np.sort(others[:, 0]), spans[:, 1], "left")
    return begun > np.searchsorted(np.sort(others[:, 1]), spans[:, 0], "right")


def outside(spans: np.ndarray, within: slice) -> list[slice]:
    """What the spans leave of a stretch."""
    edges = np.r_[within.start, union(spans).ravel(), within.stop].clip(within.start, within.stop)
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist() if start < stop]
