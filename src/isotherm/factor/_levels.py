"""Three searches for the levels of a multiresolution factorisation."""

from dataclasses import dataclass

import numpy as np

from isotherm.core import assign, blocks, compiled, each, progress
from isotherm.factor._rotation import (
    best_wavelet,
    mirror_for,
    reflect,
    reflect_rows,
    retire,
    scratch,
    tuple_blocks,
)

_PIVOTS, _STALE_LEVELS, _RELATIVES = 8, 64, 16


@dataclass(frozen=True, eq=False)
class Levels:
    """At each level, a reflection I - 2hh' acts on a tuple of indices, and the first retires."""

    tuples: np.ndarray
    mirrors: np.ndarray

    @classmethod
    def empty(cls, size: int, k: int) -> Levels:
        """Room for all the levels of a matrix."""
        return cls(np.empty((size - k + 1, k), np.intp), np.empty((size - k + 1, k)))

    def apply(self, columns: np.ndarray, *, inverse: bool = False) -> np.ndarray:
        """Q or Q' times a table with a row an index."""
        out, step = np.empty(columns.shape), -1 if inverse else 1
        tuples, mirrors = (np.ascontiguousarray(x[::step]) for x in (self.tuples, self.mirrors))

        def fill(span: slice) -> None:
            panel = np.array(columns[:, span], np.float64, order="C")
            _reflect_all(panel, tuples, mirrors)
            out[:, span] = panel

        each(fill, blocks(columns.shape[1], 256))
        return out


def exhaustive(matrix: np.ndarray, k: int) -> Levels:
    """At each level, the best of all tuples."""
    work, levels, active = matrix.copy(), Levels.empty(len(matrix), k), np.arange(len(matrix))
    for level in progress(range(len(levels.tuples)), "Levels"):
        active = _best_of_all(work, active, levels.tuples[level], levels.mirrors[level])
    return levels


def greedy(matrix: np.ndarray, k: int, seed: int) -> Levels:
    """At each level, the best of a few tuples, each a random row and those most parallel to it."""
    work, levels, active = matrix.copy(), Levels.empty(len(matrix), k), np.arange(len(matrix))
    draws, gram = np.random.default_rng(seed).random((len(levels.tuples), _PIVOTS)), work @ work.T
    for span in progress(blocks(len(draws), _STALE_LEVELS), "Levels"):
        lost = np.zeros((len(work), span.stop - span.start))
        active = _greedy(
            work, gram, active, draws[span], levels.tuples[span], levels.mirrors[span], lost
        )
        gram -= lost @ lost.T
    return polished(matrix, levels)


def polished(matrix: np.ndarray, levels: Levels) -> Levels:
    """The levels once more, each with its idlest member exchanged wherever another does better."""
    better = Levels(levels.tuples.copy(), np.empty_like(levels.mirrors))
    _polish(matrix.copy(), better.tuples, better.mirrors)
    return better


def insert(matrix: np.ndarray, known: Levels) -> Levels:
    """Extend the levels of the matrix's leading block to all of it, one index at a time."""
    n_known, k = known.tuples.shape
    levels, room = Levels.empty(len(matrix), k), np.empty(matrix.size + 16 * len(matrix))
    levels.tuples[:n_known], levels.mirrors[:n_known] = known.tuples, known.mirrors
    for size in progress(range(n_known + k, len(matrix) + 1), "Features"):
        # An odd number of cache lines to a row spreads a column over the cache.
        width = (-(-size // 8) | 1) * 8
        work = room[: size * width].reshape(size, width)
        work[:, :size], work[:, size:] = matrix[:size, :size], 0
        _replay(work, levels.tuples[: size - k + 1], levels.mirrors[: size - k + 1])
    return polished(matrix, levels)


@compiled
def _reflect_all(columns: np.ndarray, tuples: np.ndarray, mirrors: np.ndarray) -> None:
    along = np.empty(columns.shape[1])
    for level in range(len(tuples)):
        reflect_rows(columns, tuples[level], mirrors[level], along)


@compiled
def _settle(members: np.ndarray, wavelet: np.ndarray, slot: int, mirror: np.ndarray) -> None:
    """Put the index that retires first, and find the level's reflection."""
    members[0], members[slot] = members[slot], members[0]
    wavelet[0], wavelet[slot] = wavelet[slot], wavelet[0]
    mirror_for(wavelet, 0, mirror)


@compiled
def _best_of_all(
    work: np.ndarray, active: np.ndarray, members: np.ndarray, mirror: np.ndarray
) -> np.ndarray:
    """Take one level, and return the indices that are still active."""
    k, n, least = len(members), len(active), np.inf
    blocks, grams = np.empty((n, n)), np.empty((n, n))
    tuple_blocks(work, active, blocks, grams)
    places, room, wavelet = np.arange(k), scratch(k), np.empty(k)
    block, gram = np.empty((k, k)), np.empty((k, k))
    while True:
        _select(blocks, grams, places, block, gram)
        error = best_wavelet(block, gram, least, room, wavelet)
        if error < least:
            least = error
            assign(members, active[places])
        last = k - 1
        while last >= 0 and places[last] == n - k + last:
            last -= 1
        if last < 0:
            break
        places[last] += 1
        for a in range(last + 1, k):
            places[a] = places[a - 1] + 1
    _settle(members, wavelet, int(np.abs(wavelet).argmax()), mirror)
    reflect(work, members, mirror, active, np.empty(work.shape[1]))
    return retire(work, members[0], active)


@compiled
def _select(
    blocks: np.ndarray, grams: np.ndarray, places: np.ndarray, block: np.ndarray, gram: np.ndarray
) -> None:
    for a in range(len(places)):
        for b in range(len(places)):
            block[a, b], gram[a, b] = blocks[places[a], places[b]], grams[places[a], places[b]]


@compiled
def _greedy(
    work: np.ndarray,
    grams: np.ndarray,
    active: np.ndarray,
    draws: np.ndarray,
    tuples: np.ndarray,
    mirrors: np.ndarray,
    lost: np.ndarray,
) -> np.ndarray:
    """`grams` only ranks partners, so it may still count the columns that are `lost` here."""
    k, along = tuples.shape[1], np.empty(max(len(work), lost.shape[1]))
    room, wavelet, tried = scratch(k), np.empty(k), np.empty(k, np.intp)
    block, gram = np.empty((k, k)), np.empty((k, k))
    for level in range(len(tuples)):
        members, least, norms = tuples[level], np.inf, np.maximum(np.diag(grams)[active], 1e-300)
        for draw in draws[level]:
            pivot = int(draw * len(active))
            cosines = grams[active[pivot]][active] ** 2 / norms
            cosines[pivot] = np.inf
            _take_largest(cosines, active, tried)
            tuple_blocks(work, tried, block, gram)
            error = best_wavelet(block, gram, least, room, wavelet)
            if error < least:
                least = error
                assign(members, tried)
        _settle(members, wavelet, int(np.abs(wavelet).argmax()), mirrors[level])
        reflect(work, members, mirrors[level], active, along)
        reflect(grams, members, mirrors[level], active, along)
        reflect_rows(lost, members, mirrors[level], along)
        assign(lost[:, level], work[members[0]])
        active = retire(work, members[0], active)
    return active


@compiled
def _take_largest(scores: np.ndarray, active: np.ndarray, out: np.ndarray) -> None:
    for a in range(len(out)):
        place = scores.argmax()
        out[a], scores[place] = active[place], -1


@compiled
def _replay(work: np.ndarray, tuples: np.ndarray, mirrors: np.ndarray) -> None:
    """Carry the last index through the levels. Whichever is left over makes a new, last level.

    At each level the carried index may take one member's place, or bring a tuple of its own, of
    the indices most related to it. If it retires, the old wavelet is carried on instead.
    """
    k, carried, active = tuples.shape[1], len(work) - 1, np.arange(len(work))
    room, wavelet, along = scratch(k), np.empty(k), np.empty(work.shape[1])
    pool, places = np.empty(k + 1, np.intp), np.empty(k, np.intp)
    blocks, grams = np.empty((k + 1, k + 1)), np.empty((k + 1, k + 1))
    block, gram = np.empty((k, k)), np.empty((k, k))
    own, is_stale = np.empty(k, np.intp), True
    for level in range(len(tuples) - 1):
        members, least, replaced = tuples[level], np.inf, k
        assign(pool, members)
        pool[k] = carried
        tuple_blocks(work, pool, blocks, grams)
        for left_out in range(k, -1, -1):
            for a in range(k):
                places[a] = k if a == left_out else a
            _select(blocks, grams, places, block, gram)
            error = best_wavelet(block, gram, least, room, wavelet)
            if error < least:
                least, replaced = error, left_out
        if replaced < k:
            members[replaced] = carried
        if is_stale:
            _relatives(work, carried, active, own)
        tuple_blocks(work, own, block, gram)
        if best_wavelet(block, gram, least, room, wavelet) < least:
            assign(members, own)
        if members[0] == carried:
            carried = pool[0]
        is_stale = False
        for member in members:
            for relative in own:
                is_stale |= member == relative
        mirror_for(wavelet, 0, mirrors[level])
        reflect(work, members, mirrors[level], active, along)
        active = retire(work, members[0], active)
    _best_of_all(work, active, tuples[-1], mirrors[-1])


@compiled
def _polish(work: np.ndarray, tuples: np.ndarray, mirrors: np.ndarray) -> None:
    k, active = tuples.shape[1], np.arange(len(work))
    room, wavelet, along = scratch(k), np.empty(k), np.empty(work.shape[1])
    block, gram = np.empty((k, k)), np.empty((k, k))
    for level in range(len(tuples)):
        members, relatives = tuples[level], np.empty(min(len(active), _RELATIVES), np.intp)
        _relatives(work, members[0], active, relatives)
        tuple_blocks(work, members, block, gram)
        least = best_wavelet(block, gram, np.inf, room, wavelet)
        for relative in relatives:
            if (members == relative).any():
                continue
            tried, slot = members.copy(), 1 + np.abs(wavelet[1:]).argmin()
            tried[slot] = relative
            tuple_blocks(work, tried, block, gram)
            error = best_wavelet(block, gram, least, room, wavelet)
            if error < least:
                least, members[slot] = error, relative
        mirror_for(wavelet, 0, mirrors[level])
        reflect(work, members, mirrors[level], active, along)
        active = retire(work, members[0], active)


@compiled
def _relatives(work: np.ndarray, index: int, active: np.ndarray, out: np.ndarray) -> None:
    """The index, and then those most correlated with it."""
    scores = np.empty(len(active))
    for place, other in enumerate(active):
        related = work[index, other] ** 2 / (abs(work[other, other]) + 1e-12)
        scores[place] = np.inf if other == index else related
    _take_largest(scores, active, out)
