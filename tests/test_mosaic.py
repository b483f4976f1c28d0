"""Factors of samples that lack assays, and bridges through shared features."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import published
from scipy import linalg
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import cross_val_predict

import isotherm as iso
from isotherm.multiview import MosaicFactors, Structure, _translation, bridge


def planted(n=300, seed=0):
    rng = np.random.default_rng(seed)
    z, uses = rng.normal(size=(n, 3)), [[1, 1, 0], [1, 0, 1], [1, 0, 0]]
    full = [
        z @ (rng.normal(size=(width, 3)) * own).T + 0.5 * rng.normal(size=(n, width)) + 7
        for width, own in zip([40, 30, 20], uses, strict=True)
    ]
    views = [own.copy() for own in full]
    views[0][: n // 3] = views[2][-n // 3 :] = np.nan
    return views, full, z


def holed(views):
    rng = np.random.default_rng(1)
    return [np.where(rng.random(own.shape) < 0.15, np.nan, own) for own in views]


@pytest.mark.parametrize("prepare", [list, holed])
def test_shared_and_private_factors_are_found(prepare):
    views, full, _ = planted()
    model = MosaicFactors(6).fit(views := prepare(views))
    used = sorted(map(tuple, (model.variance_explained_ > 0.02).to_numpy().tolist()))
    assert used == [(0, 1, 0), (1, 0, 0), (1, 1, 1)]
    assert pd.concat(model.noise_sd_).mean() == pytest.approx(0.5, abs=0.02)
    found = model.impute(views)
    misses = (found.values[2] - full[2])[200:]
    assert 1 - (misses**2).mean(axis=None) / full[2].var(axis=0).mean() > 0.65
    for m in (0, 2):
        is_imputed = found.is_imputed[m].to_numpy()
        assert_array_equal(is_imputed, np.isnan(views[m]))
        assert_array_equal(found.values[m].to_numpy()[~is_imputed], views[m][~is_imputed])
        scores = (found.values[m] - full[m]).to_numpy()[is_imputed] / found.sd[m].to_numpy()[
            is_imputed
        ]
        assert scores.std() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("structure", [None, Structure(time=range(300))])
@pytest.mark.parametrize("prepare", [list, holed])
def test_the_bound_never_falls(prepare, structure):
    model = MosaicFactors(5, min_variance=0, gamma=1, tol=1e-7)
    bounds = model.fit(prepare(planted()[0]), structure=structure).bounds_
    assert np.diff(bounds).min() > -1e-7 * abs(bounds[-1])


def test_with_sure_loadings_imputation_is_the_conditional_mean():
    views = holed(planted()[0])
    model = MosaicFactors(imputation="factors").fit(views)
    for own in model._views.values():
        own.variances[:] = 0
    weights, noise = (pd.concat(own).to_numpy() for own in (model.loadings_, model.noise_sd_))
    covariance = weights @ weights.T + np.diag(noise**2)
    scales = zip(model._scales.values(), model._views.values(), strict=True)
    means = np.hstack([center + view.shift / factor for (center, factor, _), view in scales])
    found, row = np.hstack(list(model.impute(views).values.values()))[5], np.hstack(views)[5]
    seen = ~np.isnan(row)
    pulls = linalg.solve(covariance[seen][:, seen], (row - means)[seen])
    assert_allclose(found[~seen], (means + covariance[:, seen] @ pulls)[~seen])


def test_samples_that_lack_a_view_may_differ_from_the_rest():
    _, full, z = planted(600)
    hidden = np.where(z[:, :1] > 0, np.nan, full[2])
    found = MosaicFactors().fit([full[1], hidden]).impute([full[1], hidden]).values[1]
    assert np.abs((found - full[2]).mean()).max() < 0.2


def test_held_out_imputation_is_honest():
    views, full, _ = planted()
    noise = np.random.default_rng(5).normal(size=(300, 50))
    found = MosaicFactors().held_out([*views, noise])
    assert found[2] > 0.6
    assert abs(found[3]) < 0.03
    model = MosaicFactors().fit([own[:200] for own in full])
    assert 0.3 < model.score([own[200:] for own in full]) < 0.7


def test_a_real_assay_is_imputed_better_than_by_its_mean():
    views = {
        name: pd.read_csv(published(f"multiview/breast_tcga/train_{name}.csv"), index_col=0)
        for name in ("mrna", "protein")
    }
    truth, standard = views["protein"], []
    for half in (0, 1):  # one half has the outliers, so errors are pooled over both
        shown = views | {"protein": truth[half::2]}
        found = MosaicFactors().fit(shown).impute(shown)
        misses = (found.values["protein"] - truth).drop(shown["protein"].index)
        assert (misses**2).mean().sum() < 0.92 * truth.loc[misses.index].var().sum()
        standard.append(misses / found.sd["protein"].loc[misses.index])
    assert np.std(standard) == pytest.approx(1, abs=0.15)


def test_the_ridge_leaves_each_sample_out():
    X, noise = np.random.default_rng(0).normal(size=(2, 30, 8))
    peer = RidgeCV(_translation._PENALTIES * 30 * X.var(axis=0).mean()).fit(X, X + noise)
    new, left_out = _translation.ridge(X, X + noise, X[:3] + 1)
    assert_allclose(new, peer.predict(X[:3] + 1))
    assert_allclose(left_out, cross_val_predict(Ridge(peer.alpha_), X, X + noise, cv=30))


def test_neighbours_lend_what_a_sample_lacks():
    rng, time = np.random.default_rng(0), np.arange(200)
    waves = np.sin(time / 9), np.cos(time / 14)
    full = [
        np.outer(wave, rng.normal(size=12)) + 0.2 * rng.normal(size=(200, 12)) for wave in waves
    ]
    views, structure = [full[0], np.where(time[:, None] % 3, full[1], np.nan)], Structure(time=time)
    plain = MosaicFactors(3).fit(views)
    assert_allclose(
        MosaicFactors(3, gamma=0).fit_transform(views, structure=structure), plain.embedding_
    )
    smooth = MosaicFactors(3).fit(views, structure=structure)
    errors = [
        ((own.impute(views, structure=structure).values[1] - full[1]) ** 2).mean(axis=None)
        for own in (plain, smooth)
    ]
    assert errors[1] < 0.3 * errors[0]


def test_the_embedding_feeds_the_graph():
    views, _, z = planted()
    embedding = MosaicFactors().fit_transform(views)
    likelihoods = iso.MELD().fit(iso.Graph.from_data(embedding), z[:, 0] > 0).likelihoods_
    assert np.mean((likelihoods[True] > 0.5) == (z[:, 0] > 0)) > 0.9


def test_views_must_be_linked():
    _, full, _ = planted()
    a, b, c = map(pd.DataFrame, full)
    with pytest.raises(ValueError, match="Fewer than 3 samples link 'a' to 'b'"):
        MosaicFactors().fit({"a": a[:150], "b": b[150:]})
    with pytest.warns(UserWarning, match="No sample has both of 'a', 'c'"):
        model = MosaicFactors().fit({"a": a[:150], "b": b, "c": c[150:]})
    assert model.patterns_["n_samples"].tolist() == [150, 150]


def test_a_bridge_returns_exact_scores_along_a_chain():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(50, 3)) @ rng.normal(size=(3, 20))).add_prefix("f")
    sets = {"a": table.iloc[:, :8], "b": table.iloc[:, 4:16], "c": table.iloc[:, 12:]}
    found = bridge(sets, "a", n_components=3, alpha=0, scale=False)
    assert_allclose(found.embedding.loc["c"], found.embedding.loc["a"], atol=1e-5)
    assert found.hops["target"].tolist() == ["b", "c"]
    assert found.hops["held_out_r2"].min() > 0.999
    assert bridge(sets, n_components=2).embedding.shape == (150, 6)
    with pytest.raises(ValueError, match="from 'a' to 'c'"):
        bridge({"a": sets["a"], "c": sets["c"]})


def test_a_fit_whose_factors_all_fall_short_says_so():
    with pytest.warns(UserWarning, match="No factor explains"):
        MosaicFactors(min_variance=0.1).fit(list(np.random.default_rng(0).normal(size=(2, 99, 30))))
