"""What is timed. Each function does its imports and set-up, and returns the call to measure.

This file also runs in the peers' environment, so it imports nothing of isotherm's at the top.
"""

import numpy as np


def isotherm_phate(data):
    from isotherm import PHATE

    return lambda: PHATE().fit_transform(data["X"])


def phate(data):
    from phate import PHATE

    return lambda: PHATE(n_jobs=-1, random_state=0, verbose=0).fit_transform(data["X"])


def manifolds_rs(data):
    """The fastest of its searches, landmark methods and MDS solvers at 2,000 landmarks."""
    from manifolds_rs import PHATE, PhateDiffusion
    from sklearn.decomposition import PCA

    diffusion = PhateDiffusion(n_landmarks=2000, landmark_method="density")
    model = PHATE(k=5, ann="ivf", mds="classic", diffusion_params=diffusion)
    pca = PCA(100, svd_solver="covariance_eigh")
    return lambda: model.fit_transform(pca.fit_transform(data["X"].toarray()).astype(np.float32))


def isotherm_magic(data):
    from isotherm import MAGIC

    return lambda: MAGIC(t=3).fit_transform(data["X"])


def magic_impute(data):
    from magic import MAGIC

    return lambda: MAGIC(t=3, n_jobs=-1, random_state=0, verbose=0).fit_transform(
        data["X"], genes="all_genes"
    )


def isotherm_meld(data):
    from isotherm import MELD

    return lambda: MELD().fit_transform(data["X"], data["condition"])


def meld(data):
    from meld import MELD

    return lambda: MELD(n_jobs=-1, random_state=0, verbose=0).fit_transform(
        data["X"], data["condition"]
    )
