"""The exact minimum of a quadratic plus an elastic net, by an active set with a Cholesky factor.

Coordinate descent needs thousands of sweeps once the active features are nearly as many as the
rows. Here a change of penalty costs a few triangular solves, and each feature that enters or leaves
one update of the factor (Osborne, Presnell and Turlach 2000; Lee et al. 2007).
"""

import numpy as np

from isotherm.core import assign, compiled

_MAX_ROUNDS = 2000
_SMALLEST_PIVOT = 1e-10


class ActiveSet:
    """Minimises b'Gb/2 - c'b + sum(l1 |b| + l2 b²/2), each time from the last solution."""

    def __init__(self, gram: np.ndarray, start: np.ndarray | None = None) -> None:
        size = len(gram)
        self.gram = np.ascontiguousarray(gram, float)
        self.weights = np.zeros(size) if start is None else start.copy()
        self._factor, self._order = np.empty((size, size + 8)), np.empty(size, np.intp)
        self._ridges, self._count = np.zeros(size), 0

    def restart(self) -> None:
        """Go back to zero, for an unrelated problem with the same G."""
        self.weights[:], self._count = 0, 0

    def solve(self, linear: np.ndarray, l1: np.ndarray, l2: np.ndarray, tol: float) -> np.ndarray:
        """A row of weights for each row of penalties, with no gradient off by more than `tol`."""
        out, state = np.empty(l1.shape), (self._factor, self._order, self._ridges)
        linear, l1, l2 = (np.ascontiguousarray(part, float) for part in (linear, l1, l2))
        self._count = _path(self.gram, linear, l1, l2, tol, self.weights, *state, self._count, out)
        if self._count < 0:
            raise RuntimeError("The lasso did not converge.")
        return out


@compiled
def _path(
    gram: np.ndarray,
    linear: np.ndarray,
    l1s: np.ndarray,
    l2s: np.ndarray,
    tol: float,
    weights: np.ndarray,
    factor: np.ndarray,
    order: np.ndarray,
    ridges: np.ndarray,
    count: int,
    out: np.ndarray,
) -> int:
    size = len(gram)
    signs, pull, before, ahead = np.sign(weights), np.empty(size), np.empty(size), np.empty(size)
    excess, work, chosen = np.empty(size), np.empty(size), np.empty(size, np.intp)
    _pull(gram, linear, weights, _nonzero(weights, chosen), pull)
    assign(before, pull)
    for step in range(len(out)):
        l1, l2 = l1s[step], l2s[step]
        # A factor with somewhat larger ridges still gives steps that descend.
        for j in order[:count]:
            if not 0.7 * ridges[j] <= l2[j] <= ridges[j]:
                count = 0
        if count == 0:
            assign(signs, np.sign(weights))
            for j in _nonzero(weights, chosen):
                ridges[j] = l2[j]
                _append(gram, factor, order, count, j, l2[j], work)
                count += 1
        for j in order[:count]:
            signs[j] = signs[j] or 1.0
        # The path is nearly straight, so the last step foretells which features enter in this one.
        for j in range(size):
            ahead[j], before[j] = 2 * pull[j] - before[j], pull[j]
        for round in range(_MAX_ROUNDS):
            guide, worst = ahead if round == 0 else pull, 0.0
            for j in range(size):
                excess[j] = 0 if signs[j] else max(0.0, abs(guide[j]) - l1[j] - tol)
                if signs[j]:
                    worst = max(worst, abs(pull[j] - l2[j] * weights[j] - l1[j] * signs[j]))
            entering = _nonzero(excess, chosen)
            if round and worst <= tol and not len(entering):
                break
            room = 1 if round > _MAX_ROUNDS // 10 else 8 + count // 2
            for _ in range(min(room, len(entering))):
                j = _take_largest(excess, entering)
                signs[j], ridges[j] = np.sign(guide[j]), l2[j]
                is_independent = _append(gram, factor, order, count, j, l2[j], work)
                count += 1
                if not is_independent:
                    break
            count = _descend(factor, order, count, pull, l1, l2, weights, signs)
            _pull(gram, linear, weights, order[:count], pull)
        else:
            return -1
        assign(out[step], weights)
    return count


@compiled
def _nonzero(values: np.ndarray, room: np.ndarray) -> np.ndarray:
    count = 0
    for j in range(len(values)):
        room[count] = j
        count += values[j] != 0
    return room[:count]


@compiled
def _take_largest(scores: np.ndarray, among: np.ndarray) -> int:
    """Find the best of some positive scores, and strike it out. A sort is slow to compile."""
    best = among[0]
    for j in among:
        if scores[j] > scores[best]:
            best = j
    scores[best] = 0
    return best


@compiled
def _pull(
    gram: np.ndarray, linear: np.ndarray, weights: np.ndarray, active: np.ndarray, out: np.ndarray
) -> None:
    """The negative gradient, from four rows at a time."""
    assign(out, linear)
    whole = len(active) - len(active) % 4
    for k in range(0, whole, 4):
        a, b, c, d = active[k], active[k + 1], active[k + 2], active[k + 3]
        first, second, third, fourth = gram[a], gram[b], gram[c], gram[d]
        wa, wb, wc, wd = weights[a], weights[b], weights[c], weights[d]
        for j in range(len(out)):
            out[j] -= wa * first[j] + wb * second[j] + wc * third[j] + wd * fourth[j]
    for a in active[whole:]:
        _subtract(out, weights[a], gram[a])


@compiled
def _descend(
    factor: np.ndarray,
    order: np.ndarray,
    count: int,
    pull: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    weights: np.ndarray,
    signs: np.ndarray,
) -> int:
    """Take Newton's step, dropping each feature that reaches zero on the way."""
    half, step = np.empty(count), np.empty(count)
    for k in range(count):
        j = order[k]
        half[k] = pull[j] - l2[j] * weights[j] - l1[j] * signs[j]
    _solve_transposed(factor, half)
    while True:
        for k in range(count - 1, -1, -1):
            total, row, known = half[k], factor[k, k + 1 : count], step[k + 1 : count]
            for i in range(len(row)):
                total -= row[i] * known[i]
            step[k] = total / factor[k, k]
        length, leaving = 1.0, -1
        for k in range(count):
            j = order[k]
            if l1[j] and step[k] * signs[j] < 0 and abs(weights[j]) <= length * abs(step[k]):
                length, leaving = abs(weights[j] / step[k]), k
        for k in range(count):
            weights[order[k]] += length * step[k]
            half[k] *= 1 - length
        if leaving < 0:
            return count
        weights[order[leaving]] = signs[order[leaving]] = 0
        _remove(factor, order, half, count, leaving)
        count -= 1


@compiled
def _append(
    gram: np.ndarray,
    factor: np.ndarray,
    order: np.ndarray,
    count: int,
    j: int,
    ridge: float,
    work: np.ndarray,
) -> bool:
    """Add a column to the upper factor. A dependent one gives a long step, which drops another."""
    column, pivot = work[:count], gram[j, j] + ridge
    for k in range(count):
        column[k] = gram[j, order[k]]
    _solve_transposed(factor, column)
    least = _SMALLEST_PIVOT * (pivot or 1.0)
    for k in range(count):
        factor[k, count] = column[k]
        pivot -= column[k] ** 2
    order[count], factor[count, count] = j, np.sqrt(max(pivot, least))
    return pivot > least


@compiled
def _remove(
    factor: np.ndarray, order: np.ndarray, half: np.ndarray, count: int, place: int
) -> None:
    """Delete a column, and rotate the factor and a half-solved vector back to a triangle."""
    for k in range(count):
        row = factor[k, max(place, k - 1) : count]
        for i in range(len(row) - 1):
            row[i] = row[i + 1]
    for k in range(place, count - 1):
        order[k] = order[k + 1]
        upper, lower = factor[k, k : count - 1], factor[k + 1, k : count - 1]
        norm = np.sqrt(upper[0] ** 2 + lower[0] ** 2)
        cosine, sine = upper[0] / norm, lower[0] / norm
        for i in range(len(upper)):
            a, b = upper[i], lower[i]
            upper[i], lower[i] = cosine * a + sine * b, cosine * b - sine * a
        a, b = half[k], half[k + 1]
        half[k], half[k + 1] = cosine * a + sine * b, cosine * b - sine * a


@compiled
def _solve_transposed(factor: np.ndarray, values: np.ndarray) -> None:
    for k in range(len(values)):
        values[k] /= factor[k, k]
        _subtract(values[k + 1 :], values[k], factor[k, k + 1 : len(values)])


@compiled
def _subtract(values: np.ndarray, multiple: float, row: np.ndarray) -> None:
    for i in range(len(values)):
        values[i] -= multiple * row[i]
