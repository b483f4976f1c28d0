"""What every model of several views promises."""

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import isotherm as iso
from isotherm import multiview
from isotherm.multiview import Views

VIEWS, TRUTH = iso.datasets.assays(60, 12, n_factors=2, noise=3)
QUICK = {"agreement": [0, 0.2], "n_alphas": 10, "cv": 3}
MODELS = [
    multiview.CCA(),
    multiview.SparseCCA(bound=0.5),
    multiview.CooperativeRegressor(**QUICK),
    multiview.CooperativeClassifier(**QUICK),
    multiview.MosaicFactors(4),
]


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param)


def target(model):
    return TRUTH["outcome"] > 0 if is_classifier(model) else TRUTH["outcome"]


def apply(model, views):
    if hasattr(model, "predict"):
        return getattr(model, "predict_proba", model.predict)(views)
    found = model.transform(views)
    found = list(found.values()) if isinstance(found, dict) else found
    return np.hstack(found) if isinstance(found, list) else np.asarray(found)


def result(model, views):
    return apply(model.fit(views, target(model)), views)


def each(change):
    return {name: change(view) for name, view in VIEWS.items()}


@pytest.mark.parametrize(
    "views",
    [
        [view.to_numpy() for view in VIEWS.values()],
        each(lambda view: sparse.csr_array(view.to_numpy())),
        each(lambda view: 1e-6 * view + 3),
        each(lambda view: view.iloc[:, ::-1].assign(constant=0.1)),
        mudata.MuData(each(anndata.AnnData)),
        pd.concat(VIEWS, axis=1),
        VIEWS | {"protein": VIEWS["protein"][::-1]},
    ],
    ids=["arrays", "sparse", "units", "features", "mudata", "frame", "rows"],
)
def test_the_form_of_the_input_changes_nothing(model, views):
    assert_allclose(result(clone(model), views), result(model, VIEWS), atol=2e-3)


def test_new_samples_are_matched_by_name(model):
    expected = result(model, VIEWS)
    turned = {"rna": VIEWS["rna"].iloc[:5, ::-1], "protein": VIEWS["protein"].iloc[4::-1]}
    assert_allclose(apply(model, turned), expected[:5])
    assert model.score(VIEWS, target(model)[::-1]) == model.score(VIEWS, target(model))
    with pytest.raises(ValueError, match="missing from view 'rna': 'rna 0'"):
        apply(model, VIEWS | {"rna": VIEWS["rna"].iloc[:, 1:]})
    with pytest.raises(ValueError, match="no view 'RNA'"):
        apply(model, {"RNA": VIEWS["rna"]})


def test_scikit_learn_cross_validates_it(model):
    floor = 0.05 if isinstance(model, multiview.MosaicFactors) else 0.2  # 2 of 12 features link
    assert cross_val_score(model, Views(VIEWS), target(model), cv=3).mean() > floor
    search = GridSearchCV(model, {"random_state": [0, 1]}, cv=2)
    assert search.fit(pd.concat(VIEWS, axis=1), target(model)).best_score_ > floor


def test_a_saved_model_gives_identical_results(model, tmp_path):
    expected = result(model, VIEWS)
    iso.save(model, tmp_path / "model")
    assert_array_equal(apply(iso.load(tmp_path / "model"), VIEWS), expected)


def test_results_repeat_on_any_number_of_threads(model, threaded):
    assert_allclose(
        result(clone(model).set_params(n_jobs=1), VIEWS), result(model, VIEWS), atol=1e-8
    )


def test_every_setting_is_checked(model):
    for name in model.get_params().keys() - {"verbose"}:
        with pytest.raises(ValueError, match=name):
            result(clone(model).set_params(**{name: "nonsense"}), VIEWS)


@pytest.mark.parametrize(
    ("views", "message"),
    [
        (VIEWS["rna"], "not one DataFrame"),
        ([np.ones((60, 2)), np.ones((59, 2))], "60, 59 rows"),
        (VIEWS | {"rna": VIEWS["rna"].iloc[[0, 0, 1]]}, "these repeat: 'sample 0'"),
        (VIEWS | {"rna": VIEWS["rna"].assign(kind="T")}, "these columns do not: 'kind'"),
        (VIEWS | {"rna": VIEWS["rna"].assign(bad=np.inf)}, "infinite"),
    ],
)
def test_impossible_views_are_named(model, views, message):
    with pytest.raises(ValueError, match=message):
        result(model, views)


@pytest.mark.parametrize("model", MODELS[:4], ids=str)
def test_only_the_mosaic_takes_gaps(model):
    with pytest.raises(ValueError, match=r"missing from view 'rna': 'sample 0'.*MosaicFactors"):
        result(clone(model), VIEWS | {"rna": VIEWS["rna"][1:]})
    with pytest.raises(ValueError, match="'rna' has NaN for the samples 'sample 0'"):
        result(clone(model), VIEWS | {"rna": VIEWS["rna"].mask(np.eye(60, 12) > 0)})


def test_the_plots_show_the_fit():
    def axes():
        return Figure().add_subplot()

    cca, _, lasso, _, mosaic = (clone(own).fit(VIEWS, target(own)) for own in MODELS)
    heights = [bar.get_height() for bar in iso.pl.correlations(cca, ax=axes()).patches]
    assert_allclose(heights, [*cca.correlations_, *cca.held_out_correlations_])
    dots = iso.pl.paired_scores(cca, VIEWS, TRUTH["outcome"] > 0, ax=axes()).collections[0]
    assert np.corrcoef(dots.get_offsets().T)[0, 1] == pytest.approx(cca.correlations_[0])
    for own in (cca, lasso, mosaic):
        assert iso.pl.view_weights(own, ax=axes()).get_yticklabels()[0].get_text() in (
            "rna 0",
            "rna 1",
        )
    assert iso.pl.agreement(lasso, ax=axes()).lines[2].get_xdata()[0] == lasso.alpha_
    image = iso.pl.variance_explained(mosaic, ax=axes()).images[0].get_array()
    assert_allclose(image, 100 * mosaic.variance_explained_.T)
    line = multiview.StructuredRegression().fit(VIEWS["rna"], TRUTH["outcome"])
    assert sorted(iso.pl.coefficients(line, ax=axes()).lines[1].get_xdata()) == sorted(line.coef_)


@pytest.mark.parametrize(
    "rows",
    [
        (slice(10, None), slice(None)),
        (slice(20, None), slice(40)),
        (np.arange(60) % 3 != 0, np.arange(60) % 3 != 1),
    ],
)
def test_a_mosaic_keeps_the_order_that_its_views_agree_on(rows):
    parts = [view[own] for view, own in zip(VIEWS.values(), rows, strict=True)]
    for views in (parts, parts[::-1]):
        assert list(Views(views).samples) == list(VIEWS["rna"].index)


def test_a_mudata_keeps_its_order():
    data = mudata.MuData(each(anndata.AnnData) | {"rna": anndata.AnnData(VIEWS["rna"][10:])})
    data = data[np.random.default_rng(0).permutation(60)].copy()
    views = Views(data)
    assert list(views.samples) == list(data.obs_names)
    assert_allclose(views.tables["protein"].values, VIEWS["protein"].loc[data.obs_names])


def test_the_order_of_a_dict_changes_no_prediction():
    model = clone(MODELS[2]).fit(VIEWS, TRUTH["outcome"])
    turned = {"protein": VIEWS["protein"][::-1], "rna": VIEWS["rna"]}
    assert_allclose(model.predict(turned), model.predict(VIEWS))


def test_an_outcome_in_another_order_is_refused_where_position_counts():
    y = TRUTH["outcome"].sample(frac=1, random_state=0)
    pipeline = make_pipeline(multiview.MosaicFactors(2), Ridge())
    with pytest.raises(ValueError, match=r"y\.loc\[X\.index\]"):
        pipeline.fit(VIEWS, y)
    with pytest.raises(ValueError, match=r"y\.loc\[X\.index\]"):
        cross_val_score(MODELS[2], Views(VIEWS), y, error_score="raise")


@pytest.mark.parametrize("factors", [[1] * 24, [1], 2])
def test_penalty_factors_have_an_entry_a_view(factors):
    with pytest.raises(ValueError, match="penalty_factors needs one entry for each of 2 views"):
        result(clone(MODELS[2]).set_params(penalty_factors=factors), VIEWS)
