"""Many small negative-binomial regressions that share one design."""

from typing import NamedTuple

import numpy as np

from isotherm.core import blocks, compiled, each

_MAX_ROUNDS = 60


class Fits(NamedTuple):
    """For each row: the last coefficient, its variance, and the deviance."""

    coefficient: np.ndarray
    variance: np.ndarray
    deviance: np.ndarray


def regress(
    counts: np.ndarray, sizes: np.ndarray, design: np.ndarray, dispersions: np.ndarray
) -> Fits:
    """Fit log mean = log size + design @ coefficients, at variance mean + dispersion * mean².

    `counts` has a column a sample, and must be positive.
    """
    out, design = np.empty((len(counts), 3)), np.ascontiguousarray(design, np.float64)
    counts, offsets = np.ascontiguousarray(counts, np.float64), np.log(sizes)

    def fit(rows: slice) -> None:
        _newton(counts[rows], offsets, design, dispersions[rows], out[rows])

    each(fit, blocks(len(counts), max(16, 2**16 // design.size)))
    return Fits(*out.T)


@compiled
def _newton(
    counts: np.ndarray,
    offsets: np.ndarray,
    design: np.ndarray,
    dispersions: np.ndarray,
    out: np.ndarray,
) -> None:
    n, p = design.shape
    system, logs, steps = np.empty((p, p + 1)), np.empty(n), np.empty(n)
    for row in range(len(counts)):
        y, phi, coefficient = counts[row], dispersions[row], 0.0
        for s in range(n):
            logs[s] = offsets[s]
        for round in range(_MAX_ROUNDS):
            system[:] = 0
            for s in range(n):
                if round == 0:  # a weighted regression of the logs gives the start
                    weight = y[s] / (1 + phi * y[s])
                    pull = weight * (np.log(y[s]) - offsets[s])
                else:
                    mean = np.exp(logs[s])
                    pull = (y[s] - mean) / (1 + phi * mean)
                    weight = mean * (1 + phi * y[s]) / (1 + phi * mean) ** 2
                for a in range(p):
                    if design[s, a] != 0:
                        for b in range(a, p):
                            system[a, b] += weight * design[s, a] * design[s, b]
                        system[a, p] += pull * design[s, a]
            _solve(system)
            longest = 0.0
            for s in range(n):
                steps[s] = 0
                for a in range(p):
                    steps[s] += design[s, a] * system[a, p]
                longest = max(longest, abs(steps[s]))
            damping = 1 / max(1, longest) if round else 1.0
            coefficient += damping * system[p - 1, p]
            for s in range(n):
                logs[s] += damping * steps[s]
            if round and longest < 1e-3:  # Newton's next step would be about its square
                break
        deviance = 0.0
        for s in range(n):
            mean = np.exp(logs[s])
            deviance += y[s] * (np.log(y[s]) - logs[s])
            deviance -= (y[s] + 1 / phi) * np.log1p(phi * (y[s] - mean) / (1 + phi * mean))
        out[row, 0], out[row, 2] = coefficient, max(0, 2 * deviance)
        out[row, 1] = 1 / system[p - 1, p - 1]


@compiled
def _solve(system: np.ndarray) -> None:
    """Eliminate in a symmetric system's upper half. The last column becomes the solution."""
    p = len(system)
    for a in range(p):
        system[a, a] = max(system[a, a], 1e-10)
        for b in range(a + 1, p):
            factor = system[a, b] / system[a, a]
            if factor != 0:
                for c in range(b, p + 1):
                    system[b, c] -= factor * system[a, c]
    for a in range(p - 1, -1, -1):
        for b in range(a + 1, p):
            system[a, p] -= system[a, b] * system[b, p]
        system[a, p] /= system[a, a]
