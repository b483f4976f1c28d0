"""How well a run on simulated cells recovered what was planted."""

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.metrics import roc_auc_score

from isotherm._annotated import values
from isotherm.embed import demap, purity


def recovery(result: AnnData) -> pd.Series:
    """Scores, each at best 1, for the result of `run` on `datasets.experiment`."""
    embedding, denoised = result.obsm["X_phate"], result.obsm["magic"]
    rates = np.exp(
        result.obsm["latent"] @ result.varm["programs"].T + result.var["resting"].to_numpy()
    )
    truth = pd.DataFrame(
        rates / rates.sum(axis=1, keepdims=True), result.obs_names, result.var_names
    )
    matrix = values(result, "X")
    measured = matrix.label(matrix.to_array() / matrix.row_sums()[:, None])
    likelihood = result.obsm["meld_likelihood"]["treated"]
    return pd.Series(
        {
            "Map distances follow the true tree (DEMaP)": demap(embedding, result.obsm["latent"]),
            "Map neighbours are on the same branch": purity(embedding, result.obs["branch"]),
            "Measured genes correlate with the truth": measured[denoised.columns]
            .corrwith(truth)
            .median(),
            "Denoised genes correlate with the truth": (denoised**2).corrwith(truth).median(),
            "MELD ranks the enriched cells first (AUROC)": roc_auc_score(
                result.obs["region"], likelihood
            ),
        }
    )
