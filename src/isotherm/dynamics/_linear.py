"""An elastic net for every feature, from one Gram matrix."""

from dataclasses import dataclass

import numpy as np

from isotherm.core import blocks, check_memory, each
from isotherm.inference import ActiveSet

ALPHAS = np.geomspace(1, 0.01, 9)
_TUNED_TARGETS = 64


@dataclass(frozen=True, eq=False)
class Net:
    """The share of L1, and the inputs that have no penalty: for all targets, and each one's own."""

    l1_ratio: float
    shared: np.ndarray
    own: np.ndarray

    def path(
        self, X: np.ndarray, Y: np.ndarray, alphas: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients (penalties by inputs by targets) and intercepts, with all columns scaled."""
        width = X.shape[1]
        size = 8 * width * (2 * width + 2 * len(alphas) * Y.shape[1])
        check_memory(size, f"A model with {width:,} inputs", "Keep fewer features, or lags.")
        (inputs, x_means, x_spreads), (targets, y_means, y_spreads) = scaled(X), scaled(Y)
        gram, linear = inputs.T @ inputs / len(X), targets.T @ inputs / len(X)
        found = np.empty((len(alphas), len(linear), width))
        factors = np.ones(width)
        factors[self.shared] = 0

        def solve(span: slice) -> None:
            solver = ActiveSet(gram)
            for j in range(span.start, span.stop):
                costs = np.outer(alphas, factors)
                costs[:, self.own[j]] = 0
                solver.restart()
                l2 = costs * (1 - self.l1_ratio) + 1e-12
                found[:, j] = solver.solve(linear[j], costs * self.l1_ratio, l2, 1e-7)

        each(solve, blocks(len(linear), 32))
        found *= y_spreads[:, None] / x_spreads
        return found.mT, y_means - found @ x_means

    def best_alpha(self, X: np.ndarray, Y: np.ndarray, folds: np.ndarray) -> float:
        """The penalty with the least held-out error in one step, on a spread of the targets."""
        order = np.argsort(Y.var(axis=0), kind="stable")
        some = order[np.unique(np.linspace(0, len(order) - 1, _TUNED_TARGETS).astype(int))]
        net, errors = Net(self.l1_ratio, self.shared, self.own[some]), np.zeros(len(ALPHAS))
        targets = scaled(Y[:, some])[0]
        # The light penalties cost most, and are tried only while the error still falls.
        for span in (slice(0, 5), slice(5, 7), slice(7, None)):
            for fold in np.unique(folds):
                is_out = folds == fold
                weights, intercepts = net.path(X[~is_out], targets[~is_out], ALPHAS[span])
                misses = X[is_out] @ weights + intercepts[:, None] - targets[is_out]
                errors[span] += np.abs(misses).sum(axis=(1, 2))
            if (best := errors[: span.stop].argmin()) + 1 != span.stop:
                break
        return float(ALPHAS[best])


def scaled(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Standard columns, their means and their spreads. A constant one becomes 0."""
    means, spreads = values.mean(axis=0), values.std(axis=0)
    varies = spreads > 1e-12 * np.abs(means)
    spreads = np.where(varies, spreads, 1)
    return (values - means) * (varies / spreads), means, spreads


def strongest_pairs(
    X: np.ndarray, residuals: np.ndarray, doses: np.ndarray, count: int
) -> np.ndarray:
    """Pairs of inputs whose product best explains the residuals.

    That is `count` pairs for their mean, and `count` of an intervention and anything for any one.
    """
    inputs, left = scaled(X)[0], scaled(residuals)[0]
    squares, n = inputs**2, len(X)
    spreads = np.sqrt((squares.T @ squares - (inputs.T @ inputs) ** 2 / n).clip(1e-9 * n))
    overall = np.triu(np.abs(inputs.T @ (inputs * left.mean(axis=1)[:, None])) / spreads, 1)
    dosed = np.zeros(overall.shape)
    for w in doses:
        dosed[w] = np.abs((inputs * inputs[:, [w]]).T @ left).max(axis=1) / spreads[w]
    found = []
    for scores in (overall, np.triu(np.maximum(dosed, dosed.T), 1)):
        best = np.argpartition(-scores.ravel(), min(count, scores.size - 1))[:count]
        found.append(best[scores.ravel()[best] > 0])
    return np.array(np.unravel_index(np.unique(np.concatenate(found)), overall.shape))
