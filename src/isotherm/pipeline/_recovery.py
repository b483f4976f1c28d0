"""How well a run on simulated cells recovered what was planted."""

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.metrics import roc_auc_score

from isotherm._annotated import column, lookup, values
from isotherm.embed import demap, purity


def recovery(result: AnnData) -> pd.Series:
    """Scores, each at best 1, for the result of `run` on `datasets.experiment`."""
    embedding, latent, denoised = (
        lookup(result, "obsm", k) for k in ("X_phate", "latent", "denoised")
    )
    resting = lookup(result, "var", "resting").to_numpy()
    rates = np.exp(latent @ lookup(result, "varm", "programs").T + resting)
    truth = pd.DataFrame(rates / rates.sum(axis=1)[:, None], result.obs_names, result.var_names)
    matrix = values(result, "X")
    measured, sizes = matrix.label(matrix.to_array())[denoised.columns], matrix.row_sums()
    raw, smooth = (x.div(sizes, axis=0).corrwith(truth).median() for x in (measured, denoised))
    region, called = column(result, "region"), column(result, "abundance_qvalue") < 0.1
    likelihood = lookup(result, "obsm", "meld_likelihood")["treated"]
    branch = column(result, "branch")
    elsewhere = branch != branch[region].iloc[0]
    return pd.Series(
        {
            "Map distances follow the true tree (DEMaP)": demap(embedding, latent),
            "Map neighbours are on the same branch": purity(embedding, branch),
            "Measured genes correlate with the truth": raw,
            "Denoised genes correlate with the truth": smooth,
            "MELD ranks the enriched cells first (AUROC)": roc_auc_score(region, likelihood),
            "Enriched cells that the test calls (q < 0.1)": called[region].mean(),
            "Cells on other branches that it leaves alone": 1 - called[elsewhere].mean(),
        }
    )
