"""Neighbours in the maximum norm, which mutual information needs, by sweeping a sorted column."""

import numpy as np

from isotherm.core import blocks, compiled, each


def box_radii(queries: np.ndarray, points: np.ndarray, k: int, *, is_own: bool) -> np.ndarray:
    """The distances to each query's k nearest points, itself apart if it `is_own`."""
    ordered, out = _ordered(points), np.empty((len(queries), k + is_own))
    each(lambda rows: _nearest(queries[rows], ordered, out[rows]), _spans(queries, points))
    return out[:, int(is_own) :]


def box_counts(queries: np.ndarray, points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """How many points lie strictly within each of a query's ascending radii, itself included."""
    radii, ordered = np.ascontiguousarray(radii * (1 - 1e-9)), _ordered(points)
    if points.shape[1] == 1:
        line = ordered[:, 0]
        return np.searchsorted(line, queries + radii) - np.searchsorted(line, queries - radii)
    out = np.zeros(radii.shape, np.int64)
    each(
        lambda rows: _count(queries[rows], ordered, radii[rows], out[rows]), _spans(queries, points)
    )
    return out.cumsum(axis=1)


def _ordered(points: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(points[np.argsort(points[:, 0])])


def _spans(queries: np.ndarray, points: np.ndarray) -> list[slice]:
    return blocks(len(queries), 2**23 // len(points) + 1)


@compiled
def _distance(queries: np.ndarray, i: int, points: np.ndarray, j: int) -> float:
    largest = 0.0
    for axis in range(points.shape[1]):
        largest = max(largest, abs(queries[i, axis] - points[j, axis]))
    return largest


@compiled
def _nearest(queries: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    last, places = out.shape[1] - 1, np.searchsorted(points[:, 0].copy(), queries[:, 0].copy())
    for i in range(len(queries)):
        out[i] = np.inf
        for offset in range(len(points)):
            is_open = False
            for j in (places[i] + offset, places[i] - 1 - offset):
                if 0 <= j < len(points) and abs(points[j, 0] - queries[i, 0]) < out[i, last]:
                    is_open, distance, at = True, _distance(queries, i, points, j), last
                    if distance < out[i, last]:
                        while at and out[i, at - 1] > distance:
                            out[i, at] = out[i, at - 1]
                            at -= 1
                        out[i, at] = distance
            if not is_open:
                break


@compiled
def _count(queries: np.ndarray, points: np.ndarray, radii: np.ndarray, out: np.ndarray) -> None:
    line = points[:, 0].copy()
    for i in range(len(queries)):
        reach = radii[i, -1]
        for j in range(
            np.searchsorted(line, queries[i, 0] - reach),
            np.searchsorted(line, queries[i, 0] + reach),
        ):
            distance = _distance(queries, i, points, j)
            if distance < reach:
                out[i, np.searchsorted(radii[i], distance, side="right")] += 1
