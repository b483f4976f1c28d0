"""The k smallest scores of each query, from tiles that arrive one at a time."""

import numpy as np

from isotherm.core import compiled

_NO_LIMIT = np.iinfo(np.int64).max


class Shortlist:
    """Keeps (score, id) pairs packed in one integer each, so that selecting needs no branches.

    Non-negative floats sort as their bits do, and the id in the low half breaks ties.
    """

    def __init__(self, n_queries: int, k: int) -> None:
        self._k = k
        self._keys = np.full((n_queries, 2 * k + 64), _NO_LIMIT)
        self._counts = np.zeros(n_queries, np.int64)
        self._limits = np.full(n_queries, _NO_LIMIT)

    def offer(self, queries: np.ndarray, ids: np.ndarray, scores: np.ndarray) -> None:
        """Consider scores[a, b] as the score of ids[b] for queries[a]."""
        bits = np.ascontiguousarray(scores, np.float32).view(np.int32)
        _offer(bits, queries, ids, self._k, self._keys, self._counts, self._limits)

    def bounds(self) -> np.ndarray:
        """The k-th best score of each query so far, beyond which nothing is considered again."""
        _tighten(self._k, self._keys, self._counts, self._limits)
        return np.maximum((self._limits >> 32).astype(np.int32).view(np.float32), 0)

    def best(self) -> np.ndarray:
        """The k best ids of each query, best first. Each must have been offered at least k."""
        self._keys[np.arange(self._keys.shape[1]) >= self._counts[:, None]] = _NO_LIMIT
        self._keys.sort(axis=1)
        return (self._keys[:, : self._k] & 0xFFFFFFFF).astype(np.int32)


@compiled
def _offer(
    bits: np.ndarray,
    queries: np.ndarray,
    ids: np.ndarray,
    k: int,
    keys: np.ndarray,
    counts: np.ndarray,
    limits: np.ndarray,
) -> None:
    capacity = keys.shape[1]
    for a in range(len(queries)):
        query, scores = queries[a], bits[a]
        kept, count, limit = keys[query], np.uint64(counts[query]), limits[query]
        for first in range(0, len(ids), 32):
            run = range(np.uint64(first), np.uint64(min(first + 32, len(ids))))
            least = np.int32(2**31 - 1)
            for b in run:
                least = min(least, scores[b])
            if least > limit >> 32:
                continue
            for b in run:
                key = (np.int64(scores[b]) << 32) | ids[b]
                kept[count] = key
                count += np.uint64(key < limit)
            if count + 32 > capacity:
                count = _keep_about(kept, count, k, k + k // 4)
                limit = kept[count - np.uint64(1)]
        counts[query], limits[query] = count, limit


@compiled
def _tighten(k: int, keys: np.ndarray, counts: np.ndarray, limits: np.ndarray) -> None:
    for query in range(len(keys)):
        counts[query] = _keep_about(keys[query], np.uint64(counts[query]), k, k)
        limits[query] = keys[query, k - 1]


@compiled
def _keep_about(keys: np.ndarray, count: np.uint64, k: int, most: int) -> np.uint64:
    """Quickselect: move k to `most` of the smallest keys to the front, the largest of them last."""
    one = np.uint64(1)
    low, high = np.uint64(0), count
    while True:
        last, middle = high - one, (low + high) >> one
        pivot = keys[middle]
        keys[middle] = keys[last]
        split = low
        for i in range(low, last):
            key = keys[i]
            keys[i] = keys[split]
            keys[split] = key
            split += np.uint64(key < pivot)
        keys[last] = keys[split]
        keys[split] = pivot
        if split + 1 < k:
            low = split + one
        elif split >= most:
            high = split
        else:
            return split + one
