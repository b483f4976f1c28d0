"""Run a peer of `assays.py` in its own environment: assay_peers.py NAME FILE.

FILE holds the pickled arguments, and then the result and the best time.
"""

import contextlib
import io
import pickle
import sys
import warnings
from functools import partial
from pathlib import Path

import adelie
import numpy as np
import skglm
from cca_zoo.linear import RidgeCCA
from cca_zoo.sparse import PMDCCA
from mofapy2.run.entry_point import entry_point
from sklearn.linear_model import lasso_path
from timing import best_times, timed


def cca(views, shrinkage):
    return RidgeCCA(2, shrinkage=shrinkage).fit(views).weights_


def pmd(views, bound):
    return PMDCCA(2, l1_bound=bound, random_state=0).fit(views).weights_


def _sklearn(X, y, alphas):
    return lasso_path(X, y, alphas=alphas)[1].T


def _skglm(X, y, alphas):
    return skglm.Lasso(fit_intercept=False).path(X, y, alphas)[1].T


def _adelie(X, y, alphas):
    options = {"intercept": False, "early_exit": False, "progress_bar": False}
    return adelie.grpnet(X, adelie.glm.gaussian(y), lmda_path=alphas, **options).betas.toarray()


def cooperative(solver, X, Z, y, agreements, alphas, folds):
    """The path at the agreement with the least held-out error, on scaled features."""
    both, solve = np.hstack([X, Z]), globals()[f"_{solver}"]

    def path(rows, rho):
        scaled = (both - both[rows].mean(axis=0)) / both[rows].std(axis=0)
        matrix, target = scaled[rows], y[rows] - y[rows].mean()
        if rho:
            signs = np.repeat([-1, 1], [X.shape[1], Z.shape[1]]) * np.sqrt(rho)
            matrix, target = np.vstack([matrix, matrix * signs]), np.append(target, 0 * target)
        weights = solve(np.asfortranarray(matrix), target, alphas / (2 if rho else 1))
        return weights, scaled @ weights.T + y[rows].mean() - y[:, None]

    errors = [
        sum((path(train, rho)[1][test] ** 2).sum(axis=0) for train, test in folds).min()
        for rho in agreements
    ]
    best = agreements[np.argmin(errors)]
    return best, path(slice(None), best)[0]


def mofa(views, n_factors):
    means = [np.nanmean(view, axis=0) for view in views]
    with contextlib.redirect_stdout(io.StringIO()):
        model = entry_point()
        model.set_data_options(scale_views=False)
        model.set_data_matrix([[view.copy()] for view in views], ["gaussian"] * len(views))
        model.set_model_options(factors=n_factors)
        model.set_train_options(seed=1, convergence_mode="fast")
        model.build()
        model.run()
    nodes = model.model.getExpectations()
    return [
        nodes["Z"]["E"] @ own["E"].T + mean for own, mean in zip(nodes["W"], means, strict=True)
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    file = Path(sys.argv[2])
    call = partial(globals()[sys.argv[1]], *pickle.loads(file.read_bytes()))
    result, seconds = timed(call)
    if seconds < 30:
        seconds = min(seconds, *best_times(call, enough=5))
    file.write_bytes(pickle.dumps((result, seconds)))
