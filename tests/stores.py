"""Cells in the stores that are read in blocks, and the comparison of two runs."""

import warnings

import anndata
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from samples import disparity
from scipy import sparse


def write(cells, path, **options):
    with anndata.settings.override(allow_write_nullable_strings=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(zarr|shard|Consolidated)")
        (cells.write_zarr if path.suffix == ".zarr" else cells.write_h5ad)(path, **options)
    return path


def dense(values):
    return values.toarray() if sparse.issparse(values) else np.asarray(values)


def assert_same_run(found, expected):
    assert found.obs_names.equals(expected.obs_names)
    assert_array_equal(dense(found.X), dense(expected.X))
    for part in ("obs", "var", "obsm", "obsp", "layers", "uns"):
        assert set(getattr(found, part)) == set(getattr(expected, part))
    assert_allclose(found.obsm["X_isotherm_pca"], expected.obsm["X_isotherm_pca"], atol=1e-4)
    assert disparity(found.obsm["X_phate"], expected.obsm["X_phate"]) < 1e-6
    pd.testing.assert_frame_equal(found.obs, expected.obs, rtol=1e-3, atol=1e-5)
    for key in {"denoised", "magic", "meld_likelihood"}.intersection(expected.obsm):
        pd.testing.assert_frame_equal(found.obsm[key], expected.obsm[key], rtol=1e-3, atol=1e-5)
    for key, record in expected.uns.items():
        if key.endswith(("_markers", "_expression")):
            pd.testing.assert_frame_equal(found.uns[key]["table"], record["table"], rtol=1e-3)
