"""The approximate search: as many shells of a partition as a sample shows to be needed."""

from itertools import pairwise
from typing import Any

import numpy as np

from isotherm.core import blocks
from isotherm.graph._partition import Partition, lift
from isotherm.graph._shortlist import Shortlist

_TARGET_RECALL = 0.95
_MANY, _TARGET_OF_MANY = 250_000, 0.93  # the last two points would cost half as much again
_SAMPLE = 512
_TILE_ENTRIES = 2**18
_SINGLE_RANGE = 1e4  # of squared distances, within which float32 still orders neighbours


class Probe:
    """Scans groups by matrix products, each taken about the group's centre to keep its digits.

    The limit on cosines is chosen on half of a sample, and `recall` is measured on the other half.
    """

    def __init__(self, points: np.ndarray, partition: Partition, k: int, seed: int) -> None:
        self._points, self._partition, self._limit = points, partition, 1.0
        self._dtype: type = np.float64
        # Not the partition's own draw: the points that seeded its centres are the easiest.
        sample = np.random.default_rng([seed, 1]).permutation(len(points))[:_SAMPLE]
        sample = sample[np.argsort(partition.home[sample], kind="stable")]
        queries = points[sample]
        shortlist, homes = self._scan_homes(queries, partition.home[sample], k + 1)
        bounds = shortlist.bounds()
        self._scan_beyond(shortlist, queries, homes, bounds)
        reach, truth = shortlist.bounds(), shortlist.best()[:, 1:]
        needed = partition.cosines(queries, truth, bounds)
        for _, rows, scanned in homes:
            needed[rows][np.isin(partition.home[truth[rows]], scanned)] = -1
        target = _TARGET_RECALL if len(points) <= _MANY else _TARGET_OF_MANY
        limit = np.quantile(needed[::2], target, method="higher")
        # Harder points can be few and unevenly sampled, so the second half may only raise it.
        limit = max(limit, np.quantile(needed[1::2], target - 0.01, method="higher")) + 1e-3
        self._limit = 1.0 if limit > 0.8 else limit  # in so few dimensions, exact costs little more
        self.recall = float((needed[1::2] <= self._limit).mean())
        offsets = (queries - partition.centers[partition.home[sample]]) / partition.unit
        is_blurred = (offsets**2).sum(
            axis=1
        ) > _SINGLE_RANGE * reach  # tight clumps in a wide group
        self._dtype = np.float64 if is_blurred.mean() > 0.002 else np.float32

    def scan(self, queries: np.ndarray, home: np.ndarray, k: int) -> Shortlist:
        """The k nearest points that are found for queries, which must be sorted by their homes."""
        shortlist, homes = self._scan_homes(queries, home, k)
        self._scan_beyond(shortlist, queries, homes, shortlist.bounds())
        return shortlist

    def _scan_homes(self, queries: np.ndarray, home: np.ndarray, k: int) -> tuple[Shortlist, Any]:
        """Start the search. Also gives each home's rows, and the groups that they have scanned."""
        shortlist, (groups, starts) = Shortlist(len(queries), k), np.unique(home, return_index=True)
        homes = []
        for group, rows in zip(
            groups, map(slice, starts, [*starts[1:], len(home)], strict=True), strict=True
        ):
            asking = np.arange(rows.start, rows.stop)
            homes.append((group, rows, scanned := self._partition.first(group, 3 * k)))
            for near in scanned:
                self._scan(shortlist, queries, near, [asking], self._partition.sizes[[near]])
        return shortlist, homes

    def _scan_beyond(self, shortlist: Shortlist, queries: Any, homes: Any, bounds: Any) -> None:
        partition, plans = self._partition, []
        for group, rows, scanned in homes:
            plan = partition.visits(queries[rows], group, scanned, bounds[rows], self._limit)
            plan[:, 0] += rows.start
            plans.append(plan)
        asking, groups, depths = np.vstack(plans).T
        n_shells = partition.ends.shape[1] - 1
        keys = groups * n_shells + depths - 1
        starts = np.append(
            0, np.bincount(keys, minlength=len(partition.groups) * n_shells).cumsum()
        )
        narrow = keys.astype(np.min_scalar_type(len(starts)))  # 16-bit keys get a radix sort
        asking = asking[np.argsort(narrow, kind="stable")].astype(np.intp)
        # The most wanted groups go first: they set a tight bound, which makes the rest cheap.
        demand = np.bincount(groups, depths)
        for group in np.argsort(-demand, kind="stable")[: np.count_nonzero(demand)]:
            by_depth = [
                asking[a:b] for a, b in pairwise(starts[group * n_shells :][: n_shells + 1])
            ]
            self._scan(shortlist, queries, group, by_depth, partition.ends[group, 1:])

    def _scan(
        self, shortlist: Shortlist, queries: np.ndarray, group: int, askers: Any, lengths: Any
    ) -> None:
        """Offer the first so many points of a group to each set of queries."""
        center, ids = self._partition.centers[group], self._partition.groups[group]
        work = [(rows, n) for rows, n in zip(askers, lengths, strict=True) if len(rows) and n]
        right = lift(
            self._points,
            ids[: work[-1][1] if work else 0],
            center,
            self._partition.unit,
            is_target=True,
            dtype=self._dtype,
        )
        for rows, length in work:
            for tile in blocks(len(rows), _TILE_ENTRIES // length):
                left = lift(queries, rows[tile], center, self._partition.unit, dtype=self._dtype)
                shortlist.offer(rows[tile], ids[:length], left @ right[:length].T)
