"""One level of a multiresolution factorisation: the best rotation of k rows, and its use.

The matrix that these loops work on has zeros in the columns that have retired.
"""

import numpy as np

from isotherm.core import compiled

_REFINEMENTS = 4


@compiled
def scratch(k: int) -> np.ndarray:
    """Room for `best_wavelet`, whose own allocations would take longer than its arithmetic."""
    return np.empty((5, k, k))


@compiled
def tuple_blocks(
    matrix: np.ndarray, members: np.ndarray, block: np.ndarray, gram: np.ndarray
) -> None:
    """Set A = C[t, t], and G = C[t] C[t]' over the active columns."""
    for a in range(len(members)):
        for b in range(a + 1):
            total, mine, theirs = 0.0, members[a], members[b]
            for j in range(matrix.shape[1]):
                total += matrix[mine, j] * matrix[theirs, j]
            gram[a, b] = gram[b, a] = total
            block[a, b] = block[b, a] = matrix[mine, theirs]


@compiled
def best_wavelet(
    block: np.ndarray, gram: np.ndarray, to_beat: float, room: np.ndarray, wavelet: np.ndarray
) -> float:
    """Lower u'Gu - (u'Au)² over unit vectors. If that beats `to_beat`, set `wavelet` to u.

    Returns the lesser of the two. Each start alternates λ = u'Au with u = the lowest eigenvector
    of G - 2λA, which never raises the value.
    """
    k, work, axes, starts, outside = len(block), room[0], room[1], room[2], room[3]
    for a in range(k):
        for b in range(k):
            outside[a, b] = gram[a, b]
            for c in range(k):
                outside[a, b] -= block[a, c] * block[c, b]
    # What lies outside the tuple is a lower bound, and rules out most candidates.
    if to_beat < np.inf and _exceeds(outside, to_beat, work):
        return to_beat
    _combine(block, block, 0.0, work)
    _diagonalize(work, starts)
    values = room[4, 0]
    for a in range(k):
        values[a] = work[a, a]
    for start in range(k + 1):
        if start:
            shift = values[start - 1]
        else:
            _combine(outside, outside, 0.0, work)
            shift = _form(block, axes, _diagonalize(work, axes))
        error = np.inf
        for _ in range(_REFINEMENTS):
            _combine(gram, block, -2 * shift, work)
            lowest = _diagonalize(work, axes)
            shift, before = _form(block, axes, lowest), error
            error = max(_form(gram, axes, lowest) - shift * shift, 0.0)
            if error < to_beat:
                to_beat = error
                for a in range(k):
                    wavelet[a] = axes[a, lowest]
            if error > (1 - 1e-3) * before:
                break
        # No other start can gain much on one that is near the lower bound.
        if _exceeds(outside, (1 - 1e-2) * to_beat, work):
            break
    return to_beat


@compiled
def mirror_for(wavelet: np.ndarray, slot: int, mirror: np.ndarray) -> None:
    """Set the unit h for which the reflection I - 2hh' has ±wavelet as its row `slot`."""
    sign = -1.0 if wavelet[slot] > 0 else 1.0
    scale = 1 / np.sqrt(2 + 2 * abs(wavelet[slot]))
    for a in range(len(wavelet)):
        mirror[a] = (sign * wavelet[a] - (a == slot)) * scale


@compiled
def reflect_rows(
    matrix: np.ndarray, members: np.ndarray, mirror: np.ndarray, along: np.ndarray
) -> None:
    """Apply I - 2hh' to these rows. `along` is room for one row."""
    for j in range(matrix.shape[1]):
        along[j] = 0
    for a in range(len(members)):
        row, weight = members[a], 2 * mirror[a]
        for j in range(matrix.shape[1]):
            along[j] += weight * matrix[row, j]
    for a in range(len(members)):
        row, weight = members[a], mirror[a]
        for j in range(matrix.shape[1]):
            matrix[row, j] -= weight * along[j]


@compiled
def reflect(
    matrix: np.ndarray, members: np.ndarray, mirror: np.ndarray, rows: np.ndarray, along: np.ndarray
) -> None:
    """Apply the reflection on both sides of a symmetric matrix, of which only `rows` matter."""
    reflect_rows(matrix, members, mirror, along)
    for row in members:
        total = 0.0
        for a in range(len(members)):
            total += 2 * mirror[a] * matrix[row, members[a]]
        for a in range(len(members)):
            matrix[row, members[a]] -= mirror[a] * total
    for column in members:
        for row in rows:
            matrix[row, column] = matrix[column, row]


@compiled
def retire(matrix: np.ndarray, index: int, active: np.ndarray) -> np.ndarray:
    """Clear a column, and return the rest of the active rows, in order."""
    kept = 0
    for row in active:
        matrix[row, index], active[kept] = 0, row
        kept += row != index
    return active[:kept]


@compiled
def _combine(first: np.ndarray, second: np.ndarray, weight: float, out: np.ndarray) -> None:
    for a in range(len(out)):
        for b in range(len(out)):
            out[a, b] = first[a, b] + weight * second[a, b]


@compiled
def _form(matrix: np.ndarray, vectors: np.ndarray, column: int) -> float:
    total = 0.0
    for a in range(len(matrix)):
        for b in range(len(matrix)):
            total += vectors[a, column] * matrix[a, b] * vectors[b, column]
    return total


@compiled
def _exceeds(matrix: np.ndarray, bound: float, work: np.ndarray) -> bool:
    """Whether every eigenvalue is above the bound, which elimination shows by positive pivots."""
    _combine(matrix, matrix, 0.0, work)
    for a in range(len(work)):
        pivot = work[a, a] - bound
        if pivot <= 0:
            return False
        for b in range(a + 1, len(work)):
            for c in range(a + 1, b + 1):
                work[b, c] -= work[b, a] * work[c, a] / pivot
    return True


@compiled
def _diagonalize(work: np.ndarray, axes: np.ndarray) -> int:
    """Jacobi's method, far quicker than a LAPACK call at this size. Returns the lowest's place."""
    k, size = len(work), 0.0
    for a in range(k):
        for b in range(k):
            axes[a, b] = a == b
            size += work[a, b] ** 2
    for _ in range(30):
        has_turned = False
        for p in range(k):
            for q in range(p):
                if work[p, q] ** 2 <= 1e-26 * size:
                    continue
                has_turned, gap, off = True, work[q, q] - work[p, p], 2 * work[p, q]
                tangent = off / (gap + np.copysign(np.sqrt(gap * gap + off * off), gap))
                cosine = 1 / np.sqrt(1 + tangent * tangent)
                sine, low, high = tangent * cosine, work[p, p], work[q, q]
                for a in range(k):
                    x, y = axes[a, p], axes[a, q]
                    axes[a, p], axes[a, q] = cosine * x - sine * y, sine * x + cosine * y
                    x, y = work[a, p], work[a, q]
                    work[a, p], work[a, q] = cosine * x - sine * y, sine * x + cosine * y
                for a in range(k):
                    work[p, a], work[q, a] = work[a, p], work[a, q]
                work[p, p], work[q, q] = low - tangent * off / 2, high + tangent * off / 2
                work[p, q] = work[q, p] = 0
        if not has_turned:
            break
    lowest = 0
    for a in range(k):
        lowest = a if work[a, a] < work[lowest, lowest] else lowest
    return lowest
