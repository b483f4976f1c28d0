import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import isotherm as iso
from isotherm.information import dremi


def test_known_values():
    line, (x, y) = np.linspace(0, 1, 2000), np.random.default_rng(0).random((2, 2000))
    assert dremi(line, line).value == pytest.approx(3.769, abs=1e-3)
    assert dremi(x, y).value == pytest.approx(0.06, abs=0.02)
    assert dremi(x, np.full(2000, 3)).value == 0
    assert_allclose(dremi(x, y).conditional.sum(axis=0), 1)


def test_a_function_of_x_scores_higher_than_its_inverse():
    x = np.linspace(-1, 1, 1000)
    assert dremi(x, x**2).value > dremi(x**2, x).value + 0.2


def test_units_order_and_ties():
    rng = np.random.default_rng(0)
    x = pd.Series(rng.poisson(2, 500))
    y = x + rng.poisson(1, 500)
    expected = dremi(x, y).value
    assert 0.3 < expected < np.log2(20)
    assert dremi(1e9 * x + 5, y[::-1] / 1e9).value == pytest.approx(expected, abs=0.01)


def test_the_null_goes_through_the_smoothing_and_is_calibrated():
    def smooth(values):
        return np.apply_along_axis(np.convolve, 0, values, np.ones(40), "same")

    rng, options = np.random.default_rng(0), {"smooth": smooth, "n_permutations": 19, "n_bins": 6}
    results = [dremi(*rng.normal(size=(2, 300)), **options) for _ in range(60)]
    assert (
        np.median([result.value for result in results])
        > 3 * dremi(*rng.normal(size=(2, 300)), n_bins=6).value
    )
    assert np.mean([result.pvalue for result in results]) == pytest.approx(0.6, abs=0.12)
    assert np.mean([result.pvalue <= 0.1 for result in results]) <= 0.2


def test_two_genes_of_an_anndata(cells):
    counts = cells.X.toarray()
    first, second = np.argsort(-counts.var(axis=0))[:2]
    counts[:, second] = np.random.default_rng(0).poisson(counts[:, first])
    cells.X = counts
    iso.pp.normalize(cells)
    iso.tl.dremi(cells, f"gene{first}", f"gene{second}", n_permutations=39)
    assert cells.uns["dremi"]["pvalue"] == 1 / 40
    ax = iso.pl.drevi(cells)
    assert ax.get_xlabel() == f"gene{first}"
    assert_allclose(ax.collections[0].get_array().max(axis=0), 1)


@pytest.mark.parametrize(
    ("x", "message"), [(np.ones(19), "same number of cells"), (np.full(20, np.nan), "20 NaN")]
)
def test_bad_values_are_named(x, message):
    with pytest.raises(ValueError, match=message):
        dremi(x, np.ones(20))


def test_noise_does_not_pass_for_the_cause_of_a_structured_gene():
    def smooth(values):
        return np.apply_along_axis(np.convolve, 0, values, np.ones(20), "same")

    rng, options = np.random.default_rng(0), {"smooth": smooth, "n_permutations": 19, "n_bins": 8}
    y = 5 * (np.arange(400) > 330) + rng.normal(size=400)
    pvalues = np.array([dremi(rng.normal(size=400), y, **options).pvalue for _ in range(30)])
    assert (pvalues <= 0.05).mean() <= 0.1
