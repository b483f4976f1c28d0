"""What every estimator promises. The suite finds the estimators by itself."""

import inspect
import pickle
import random
import re
import tracemalloc
from importlib import import_module

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import HAS_TORCH, curve, named
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import estimator_checks, get_tags
from threadpoolctl import threadpool_info

import isotherm as iso

AUTOENCODERS = [iso.neural.GRAE, iso.neural.SAUCIE] if HAS_TORCH else []


def find_estimators():
    """Those of one table. The models of views and of time courses have suites of their own."""
    apart = ("multiview", "dynamics", "neural")
    packages = [getattr(iso, k) for k in iso.__all__ if k not in apart]
    found = {
        member.__name__: member
        for package in filter(inspect.ismodule, packages)
        for member in (getattr(import_module(package.__name__), name) for name in package.__all__)
        if inspect.isclass(member) and issubclass(member, BaseEstimator) and hasattr(member, "fit")
    }
    return [found[name] for name in sorted(found)] + AUTOENCODERS


# These learn no structure of cells. Their own files hold them to the rest.
SELECTOR = iso.information.InformationSelector
STEPS = [
    kind for kind in find_estimators() if kind.__module__.split(".")[1] in ("counts", "inference")
]
APART = [iso.DIG, iso.MMF, SELECTOR, *STEPS]
ESTIMATORS = [kind for kind in find_estimators() if kind not in APART]
QUICK = {
    iso.RFPHATE: {"n_estimators": 40},
    iso.ZIMM: {"n_clusters": 2},
    iso.inference.BatchRemover: {"batch": np.arange(240) % 2},
} | {kind: {"hidden_layer_sizes": (8,), "max_iter": 10} for kind in AUTOENCODERS}
COUNTS = np.random.default_rng(0).poisson(4 * curve(240, 120) + 0.3).astype(np.float64)
LABELS = np.where(np.random.default_rng(1).random(240) < np.linspace(0.1, 0.9, 240), "yes", "no")


def build(kind):
    return kind(**QUICK.get(kind, {}))


@pytest.fixture(params=ESTIMATORS, ids=lambda kind: kind.__name__)
def model(request):
    return build(request.param)


@pytest.fixture(
    params=[kind for kind in ESTIMATORS if issubclass(kind, iso.graph.GraphEstimator)],
    ids=lambda kind: kind.__name__,
)
def on_graph(request):
    return request.param()


def skip_forests(model):
    if isinstance(model, iso.RFPHATE):
        pytest.skip("another draw of trees, which judge each row without its own label")


def skip_networks(model):
    if type(model) in AUTOENCODERS:
        pytest.skip("another draw of mini-batches, which are dealt by the rows' values")


def fit(model, X, labels=LABELS):
    """The main result, with a row a cell."""
    y = labels if get_tags(model).target_tags.required else None
    return (getattr(model, "fit_transform", None) or model.fit_predict)(X, y)


def assert_same(actual, expected, tolerance=1e-6):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def follows_features(model):
    """Whether the result has a column for each column of the input."""
    return np.shape(fit(clone(model), COUNTS)) == COUNTS.shape


def test_the_suite_finds_the_estimators():
    assert {iso.PHATE, iso.MAGIC, iso.MELD, iso.CountDenoiser, iso.VertexFrequencyCluster} <= set(
        ESTIMATORS
    )


@estimator_checks.parametrize_with_checks(
    [*map(build, ESTIMATORS), iso.MMF(matrix="correlation"), SELECTOR(2)]
)
def test_scikit_learns_checks(estimator, check):
    if isinstance(estimator, iso.ZIMM) and re.search(
        "clustering|estimator_sparse_[am]", str(check)
    ):
        pytest.skip("the check passes negative values, or takes predict_proba for a classifier's")
    check(estimator)


@estimator_checks.parametrize_with_checks(
    [
        kind()
        for kind in STEPS
        if kind not in (iso.counts.FeatureTransformer, iso.inference.BatchRemover)
    ]
)
def test_scikit_learns_checks_of_steps(estimator, check):
    if get_tags(estimator).input_tags.positive_only and re.search(
        "sparse_[tam]|_dtypes|1feature", str(check)
    ):
        pytest.skip("the check passes rows of zeros, which have no composition")
    if "check_outliers" in str(check):
        pytest.skip("the check wants outliers where there are none")
    check(estimator)


@pytest.mark.parametrize(
    "check", ["check_set_output_transform", "check_transformer_get_feature_names_out"]
)
def test_scikit_learns_checks_of_output(model, check):
    if not hasattr(model, "transform"):
        pytest.skip("not a transformer")
    getattr(estimator_checks, check)(type(model).__name__, model)


def as_view(X):
    return anndata.AnnData(sparse.csr_matrix(np.vstack([X, X[:9] + 1])))[: len(X)]


@pytest.mark.parametrize(
    "container",
    [
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
        np.asfortranarray,
        np.ndarray.tolist,
        named,
        lambda X: named(X).astype(pd.SparseDtype(float, 0)),
        lambda X: named(X).astype("Int64"),
        lambda X: X.astype(np.float32),
        lambda X: X.astype(np.uint8),
        lambda X: sparse.csr_array(X.astype(np.int64)),
        anndata.AnnData,
        as_view,
    ],
)
def test_the_container_changes_nothing(model, container):
    assert_same(fit(clone(model), container(COUNTS)), fit(model, COUNTS), 1e-4)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_data_on_disk_changes_nothing(model, container, tmp_path):
    anndata.AnnData(container(COUNTS)).write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert_same(fit(clone(model), backed), fit(model, COUNTS))
    backed.file.close()


def test_the_order_of_cells_changes_nothing(model):
    order = np.random.default_rng(0).permutation(len(COUNTS))
    assert_same(fit(clone(model), COUNTS[order], LABELS[order]), fit(model, COUNTS).take(order, 0))


def test_the_order_of_genes_changes_nothing(model):
    skip_networks(model)
    skip_forests(model)
    order = np.random.default_rng(0).permutation(COUNTS.shape[1])
    expected = fit(clone(model), COUNTS)
    expected = expected[:, order] if follows_features(model) else expected
    assert_same(fit(model, COUNTS[:, order]), expected, 1e-5)


@pytest.mark.parametrize("unit", [2.0**-40, 1e12])
def test_units_change_nothing(model, unit):
    skip_networks(model)
    if get_tags(model).input_tags.positive_only:
        pytest.skip("counts have no units")
    if np.log2(unit) % 1:
        skip_forests(model)
    scaled = fit(clone(model), COUNTS * unit) / (unit if follows_features(model) else 1)
    assert_same(scaled, fit(model, COUNTS), 1e-5)


def test_an_empty_gene_stays_zero_and_changes_nothing(model):
    skip_networks(model)
    skip_forests(model)
    result = fit(clone(model), np.insert(COUNTS, 5, 0, axis=1))
    if follows_features(model):
        assert not result[:, 5].any()
        result = np.delete(result, 5, axis=1)
    assert_same(result, fit(model, COUNTS), 1e-5)


@pytest.mark.parametrize("copies", [np.arange(0, 100, 10), np.full(30, 7), np.full(5000, 7)])
def test_identical_cells_get_identical_results(model, copies):
    skip_forests(model)
    rows = np.append(np.arange(len(COUNTS)), copies)
    result = np.asarray(fit(model, COUNTS[rows], np.resize(LABELS, len(rows))))
    assert np.isfinite(result).all()
    assert_array_equal(result, result[rows])


def test_results_repeat_on_any_number_of_threads(model, threaded):
    assert_array_equal(fit(clone(model), COUNTS), fit(clone(model), COUNTS))
    assert_same(fit(clone(model).set_params(n_jobs=1), COUNTS), fit(model, COUNTS), 1e-9)


def test_a_generator_is_a_seed(model):
    first, second = (clone(model).set_params(random_state=np.random.default_rng(5)) for _ in "ab")
    assert_array_equal(fit(first, COUNTS), fit(second, COUNTS))


def test_nothing_else_is_touched(model, capfd, threaded):
    def state():
        return pickle.dumps(np.random.get_state()), random.getstate(), np.geterr()  # noqa: NPY002

    fit(clone(model), COUNTS)  # loads the libraries whose threads are compared
    X, before, threads = sparse.csr_matrix(COUNTS), state(), threadpool_info()
    for part in (X.data, X.indices, X.indptr):
        part.flags.writeable = False
    fit(model.set_params(random_state=None, n_jobs=1), X)
    assert (state(), threadpool_info()) == (before, threads)
    assert capfd.readouterr() == ("", "")


def test_verbose_shows_progress(model, capsys):
    fit(model.set_params(verbose=True), COUNTS)
    assert re.search("Neighbours|Trees|EM steps|Training", capsys.readouterr().err)


def test_a_fitted_estimator_pickles_clones_and_prints(model):
    expected = fit(model, COUNTS)
    assert repr(type(model)()) == f"{type(model).__name__}()"
    assert repr(model) == repr(clone(model))
    assert_array_equal(fit(pickle.loads(pickle.dumps(model)), COUNTS), expected)
    assert not hasattr(clone(model), "n_features_in_")


def test_a_second_fit_forgets_the_first(model):
    other = COUNTS[::-1, :50] + 1
    fit(model, named(COUNTS))
    assert_array_equal(fit(model, other), fit(clone(model), other))


def test_transform_reproduces_training_cells_one_by_one(model):
    if not hasattr(model, "transform"):
        pytest.skip("not a transformer")
    expected = np.asarray(fit(model, COUNTS))
    assert_same(model.transform(COUNTS[100:150]), expected[100:150], 1e-5)
    new = COUNTS[:9] + np.eye(9, COUNTS.shape[1]) * 3
    assert_same(np.vstack([model.transform(cell[None]) for cell in new]), model.transform(new))


def test_new_cells_are_matched_by_gene_name(model):
    if not hasattr(model, "transform"):
        pytest.skip("not a transformer")
    fit(model, named(COUNTS))
    new = named(COUNTS[:20] + 1)
    assert_same(model.transform(new.iloc[:, ::-1]), model.transform(new))
    with pytest.raises(ValueError, match="missing from X: 'g3'"):
        model.transform(new.rename(columns={"g3": "other"}))


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("container", [named, lambda X: anndata.AnnData(named(X))])
def test_a_missing_value_is_located(model, container, value):
    if isinstance(model, iso.RFPHATE) and container is named and np.isnan(value):
        pytest.skip("its tables may have gaps")
    X = COUNTS.copy()
    X[17, 3] = X[30, 1] = value
    with pytest.raises(ValueError, match=r"2 NaN or infinite values.*'c17'.*'g3'"):
        fit(model, container(X))


@pytest.mark.parametrize("shape", [(2, 5), (3, 5), (4, 5), (40, 1)])
def test_defaults_adapt_to_tiny_data(model, shape):
    X = np.random.default_rng(0).permutation(99)[: np.prod(shape)].reshape(shape) + 1
    result = np.asarray(fit(model, X, np.arange(len(X)) % 2))
    assert len(result) == len(X)
    assert np.isfinite(result).all()


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (COUNTS[:1], "1 sample|1 class"),
        (COUNTS[0], "table of cells by features"),
        (named(COUNTS).assign(kind="T"), "these columns do not: 'kind'"),
    ],
)
def test_impossible_input_is_named(model, X, message):
    if isinstance(model, iso.RFPHATE) and isinstance(X, pd.DataFrame):
        pytest.skip("its tables may hold text")
    with pytest.raises(ValueError, match=message):
        fit(model, X, np.arange(len(X)) % 2)


def test_too_many_neighbours_are_named(on_graph):
    with pytest.raises(ValueError, match="knn=30 needs at least 31"):
        fit(on_graph.set_params(knn=30), COUNTS[118:130], np.arange(12) % 2)


@pytest.mark.parametrize("kind", find_estimators())
def test_every_setting_is_checked(kind):
    model = build(kind)
    for name, default in model.get_params().items():
        if name != "verbose":
            nonsense = "euclid" if name.endswith("_dist") else "nonsense"
            with pytest.raises(ValueError, match=f"{name}|'euclid'"):
                fit(clone(model).set_params(**{name: nonsense}), COUNTS)
            assert getattr(model, name) is default


def test_a_setting_that_cannot_act_on_a_built_graph_is_refused(on_graph):
    graph, model = iso.Graph.from_data(COUNTS), on_graph.set_params(knn=9)
    takes_values = "graph" in inspect.signature(model.fit).parameters
    with pytest.raises(ValueError, match="knn=9 cannot act"):
        model.fit(COUNTS, graph=graph) if takes_values else model.fit(graph, LABELS)


def test_sparse_input_is_never_made_dense(model):
    shape, rng = (3000, 40_000), np.random.default_rng(0)
    X = sparse.random_array(shape, density=0.002, format="csr", dtype=np.float32, rng=rng)
    X.data = np.ceil(3 * X.data)
    tracemalloc.start()
    quick = {"n_pca": 5, "tree_params": {"max_depth": 4}, "n_jobs": 2}
    model.set_params(**{name: quick[name] for name in quick.keys() & model.get_params()})
    model.fit(X, np.arange(3000) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.7 * 4 * np.prod(shape)


@pytest.mark.parametrize("container", [named, sparse.csr_array])
def test_a_saved_model_gives_identical_results(model, container, tmp_path):
    fit(model, container(COUNTS[::2]), LABELS[::2])
    iso.save(model, tmp_path / "model")
    loaded, new = iso.load(tmp_path / "model"), container(COUNTS[1::2])
    method = "transform" if hasattr(model, "transform") else "predict"
    assert_array_equal(getattr(loaded, method)(new), getattr(model, method)(new))
    assert loaded.get_params() == model.get_params()
    for name in (
        name
        for name in vars(model)
        if name.endswith("_") and name not in ("graph_", "dropout_curve_")
    ):
        assert_array_equal(getattr(loaded, name), getattr(model, name))
