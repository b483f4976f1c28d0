"""RapidPT: each shuffle's maximum from a sample of its statistics, by low-rank recovery."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from isotherm.core import check_memory, dense_eigenpairs, imap, panels
from isotherm.inference._max_statistic import Null
from isotherm.inference._scores import linear_scores

_HELD_OUT = 30


def recovered_maxima(null: Null) -> np.ndarray:
    """The largest score of each shuffle. Those of the first few are exact, and train the rest.

    What is recovered are partial correlations, whose matrix has a lower rank than that of t.
    """
    plan, (width, n) = null.plan, null.values.shape
    n_trained = min(1 + 2 * n + _HELD_OUT, plan.size)
    n_sampled = (0.005 if plan.size <= 10**4 else 0.0035) * width
    n_sampled = int(n_sampled if n_sampled >= n * np.log(width) else 2 * n * np.log(width))
    if n_trained == plan.size or not 0 < n_sampled < width:  # there is nothing to leave out
        return null.run()[0]
    check_memory(12 * width * n_trained, "RapidPT", "Use the exact test.")

    def statistics(values: np.ndarray, batch: slice) -> np.ndarray:
        scores = np.empty((values.shape[0], batch.stop - batch.start), np.float32)
        for span, products in replace(null, values=values).tiles(batch, scores.shape[1]):
            linear_scores(products, 1, scores[span])
        return np.copysign(np.sqrt(np.abs(scores)), scores)

    def largest(t: np.ndarray) -> np.ndarray:
        return np.maximum(t.max(axis=0), -t.min(axis=0)) if null.is_two_sided else t.max(axis=0)

    full = statistics(null.values, slice(0, n_trained))
    training = full[:, 1:-_HELD_OUT]
    strengths, axes = dense_eigenpairs((training.T @ training).astype(float), n)
    is_real = strengths > 1e-5 * strengths[0]
    subspace = training @ (axes[:, is_real] / np.sqrt(strengths[is_real])).astype(np.float32)

    def recover(sample: np.ndarray, seen: np.ndarray) -> np.ndarray:
        own = subspace[sample]
        weights = linalg.lstsq(own.T @ own, own.T @ seen)[0]
        return np.max([largest(subspace[span] @ weights) for span in panels(width, 1024)], axis=0)

    def choose(start: int) -> np.ndarray:
        return np.random.default_rng([plan.seed, start, 1]).choice(width, n_sampled, replace=False)

    def rest(batch: slice) -> np.ndarray:
        seen = statistics(null.values[sample := choose(batch.start)], batch)
        return np.maximum(recover(sample, seen) + shift, largest(seen))

    exact, sample = largest(full), choose(0)
    shift = np.mean(exact[-_HELD_OUT:] - recover(sample, full[sample, -_HELD_OUT:]))
    batches = [
        slice(x.start + n_trained, x.stop + n_trained) for x in panels(plan.size - n_trained, 256)
    ]
    maxima = np.concatenate([exact, *imap(rest, batches, "Shuffles")])
    return maxima * np.abs(maxima)
