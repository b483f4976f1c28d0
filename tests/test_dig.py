import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import disparity
from scipy import linalg
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr

import isotherm as iso
from isotherm.embed._diffusion import potential, row_distances
from isotherm.embed._window_distances import Mahalanobis, measure
from isotherm.embed._window_features import Histograms

DISTANCES = ["mahalanobis", "euclidean", "fisher", "kl"]
SHORT = iso.datasets.recording(6000, 3, n_cycles=2).X.astype(float)


def stamped(values, start="2024-03-01", **options):
    return pd.DataFrame(
        values, pd.date_range(start, periods=len(values), freq="10ms", **options), list("abc")
    )


@pytest.mark.parametrize(("window", "stride"), [(50, 50), (50, 7), (50, 30), (20, 45)])
def test_histograms_are_numpys(window, stride):
    bins = Histograms.of([SHORT], 8)
    found = bins.describe(SHORT, window, stride).reshape(-1, 3, 8)
    starts = range(0, len(SHORT) - window + 1, stride)
    assert len(found) == len(starts)
    assert_allclose(found.sum(axis=2), 1)
    clipped = np.clip((SHORT - bins.lows) / bins.ranges, 0, 1)
    expected = [[np.histogram(x, 8, (0, 1))[0] for x in clipped[a : a + window].T] for a in starts]
    assert_allclose(found, np.divide(expected, window))


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("values", [SHORT, np.rint(SHORT)], ids=["floats", "integers"])
def test_distances_are_symmetric_and_ignore_each_channels_unit(distance, values):
    model = iso.DIG(window=50, distance=distance)
    squares = model.fit(values).distances()
    assert_allclose(squares, squares.T, rtol=1e-8)
    assert not squares.diagonal().any()
    assert squareform(squares, checks=False).min() > 0
    assert_allclose(
        model.fit(values * [1e-6, 3, 700] + [0, -5, 1e4]).distances(), squares, rtol=1e-6
    )


def all_squares(features, span, rank):
    states = Mahalanobis.of([features], span, rank)
    return measure(states, states, np.tile(np.arange(len(features)), (len(features), 1)))


def test_the_mahalanobis_distance_follows_its_definition():
    h = np.random.default_rng(0).normal(size=(60, 8)) * np.arange(1, 9)
    z = np.array([h[max(0, i - 2) : i + 3].mean(axis=0) for i in range(60)])
    halves = []
    for i, start in enumerate(np.clip(np.arange(60) - 10, 0, 39)):
        values, axes = np.linalg.eigh(np.cov(h[start : start + 21].T))
        halves.append((((z - z[i]) @ axes) ** 2 / np.maximum(values, values[-3])).sum(axis=1))
    assert_allclose(all_squares(h, 2, 3), halves + np.transpose(halves), atol=1e-10)
    assert_allclose(all_squares(h, 2, 0), squareform(pdist(z, "sqeuclidean")), atol=1e-10)


def test_at_full_rank_no_linear_map_of_the_features_matters():
    rng = np.random.default_rng(0)
    h = rng.normal(size=(80, 5))
    assert_allclose(all_squares(h @ rng.normal(size=(5, 5)), 3, 5), all_squares(h, 3, 5), atol=1e-8)


@pytest.mark.parametrize(
    ("distance", "form"), [("fisher", lambda c: np.log(c) ** 2), ("kl", lambda c: c + 1 / c - 2)]
)
def test_gaussian_distances_have_their_closed_forms(distance, form):
    scales, model = np.array([1, 2, 3.5, 0.7]), iso.DIG(window=40, span=0, distance=distance)
    louder = np.vstack([SHORT[:40] * scale**0.5 for scale in scales])
    assert_allclose(model.fit(louder).distances()[0], 3 / 2 * form(scales), atol=1e-4)
    squares = model.fit(SHORT).distances()
    ratios = linalg.eigvalsh(np.cov(SHORT[:40].T), np.cov(SHORT[40:80].T))
    assert squares[0, 1] == pytest.approx(form(ratios).sum() / 2, rel=1e-4)
    # A fourth channel that adds nothing, as after average referencing.
    mixed = SHORT @ np.random.default_rng(0).normal(size=(3, 4))
    assert_allclose(model.fit(mixed).distances(), squares, rtol=1e-6)


def test_the_geodesic_between_distributions():
    rows = np.random.default_rng(0).dirichlet(np.ones(5), 6)
    rows[:3] = [1, 0, 0, 0, 0], [0, 0.5, 0.5, 0, 0], [0, 0.5, 0.5, 0, 0]
    # The first two are disjoint, so the largest distance, which is scaled to 1, is π.
    found = np.pi * row_distances(potential(rows, "fisher"), "euclidean", is_arc=True)
    roots = np.sqrt(rows)
    assert_allclose([found[0, 1], found[1, 2]], [np.pi, 0], atol=1e-7)
    assert_allclose(found, 2 * np.arccos(np.minimum(roots @ roots.T, 1)), atol=1e-7)
    assert_allclose(found, 4 * np.arcsin(squareform(pdist(roots)) / 2), atol=1e-7)


@pytest.mark.parametrize("distance", DISTANCES)
def test_the_map_is_phate_on_the_distances(distance):
    model = iso.DIG(window=40, distance=distance).fit(SHORT)
    phate = iso.PHATE(knn=model.knn_, knn_dist="precomputed_distance")
    assert disparity(model.embedding_, phate.fit_transform(model.distances() ** 0.5)) < 0.01


@pytest.fixture(scope="module")
def cycle():
    return iso.datasets.recording(60_000, n_cycles=3)


def fidelity(embedding, phases):
    return spearmanr(
        pdist(embedding[::3]), pdist(np.column_stack([np.cos(phases), np.sin(phases)])[::3])
    ).statistic


@pytest.mark.parametrize(
    "settings",
    [
        {},
        *({"distance": x} for x in DISTANCES[1:]),
        {"gamma": "fisher"},
        {"gamma": 0},
        {"window": 300, "stride": 25},
    ],
    ids=str,
)
def test_a_hidden_cycle_is_recovered(cycle, settings):
    model = iso.DIG(**{"window": 100} | settings).fit(cycle)
    phases = cycle.obs["phase"].to_numpy()[model.windows_["start"] + model.window_ // 2]
    # Heavy tails are hard on covariances.
    assert fidelity(model.embedding_, phases) > (0.7 if model.distance in DISTANCES[2:] else 0.8)
    assert model.recall_ >= 0.9


def test_raw_windows_do_not_show_the_cycle(cycle):
    raw = iso.PHATE().fit_transform(cycle.X.reshape(600, -1))
    assert fidelity(raw, cycle.obs["phase"].to_numpy()[50::100]) < 0.6


def test_white_noise_draws_no_line_through_time():
    embedding = iso.DIG().fit_transform(np.random.default_rng(0).normal(size=(50_000, 3)))
    assert abs(spearmanr(pdist(embedding), pdist(np.arange(1000)[:, None])).statistic) < 0.2


def test_spikes_and_flat_spells_leave_the_rest_intact(cycle):
    spoilt, phases = cycle.X.copy(), cycle.obs["phase"].to_numpy()[50::100]
    spoilt[[500, 40_000]], spoilt[-4000:] = 1e6, 0
    spoilt = np.column_stack([spoilt, np.ones(len(spoilt))])
    assert fidelity(iso.DIG(window=100).fit_transform(spoilt)[:540], phases[:540]) > 0.8
    assert np.isfinite(iso.DIG(window=100, distance="fisher").fit_transform(spoilt)).all()


def test_the_span_follows_how_fast_states_change():
    rng = np.random.default_rng(0)
    spans = [
        iso.DIG(window=50)
        .fit(rng.normal(0, rng.uniform(1, 5, 20_000 // length).repeat(length)))
        .span_
        for length in (200, 10_000)
    ]
    assert spans[0] <= 2 < 8 <= spans[1]


def test_many_channels():
    signal = iso.datasets.recording(20_000, 30, n_cycles=2)
    model = iso.DIG(window=50).fit(signal)
    assert fidelity(model.embedding_, signal.obs["phase"].to_numpy()[25::50]) > 0.9
    assert_allclose(model.transform(signal), model.embedding_, atol=1e-9)


@pytest.mark.parametrize("distance", DISTANCES)
def test_a_new_recording_lands_on_its_states_after_saving(cycle, distance, tmp_path):
    model = iso.DIG(window=100, distance=distance).fit(cycle)
    iso.save(model, tmp_path / "model")
    loaded, other = (
        iso.load(tmp_path / "model"),
        iso.datasets.recording(20_000, n_cycles=1, random_state=5),
    )
    assert_allclose(loaded.transform(cycle), model.embedding_, atol=1e-9)
    assert_array_equal(
        placed := loaded.transform(other.to_df().iloc[:, ::-1]), model.transform(other)
    )
    nearest = iso.graph.Index(model.embedding_, "euclidean", 1, True, 0).query(placed, 1)[0][:, 0]
    stages = model.per_window(cycle.obs["stage"])[nearest].to_numpy()
    assert np.mean(stages == model.per_window(other.obs["stage"], other)) > 0.6  # by chance, 0.25


def test_windows_keep_their_times_and_span_no_break(tmp_path):
    first = stamped(SHORT[:1030], tz="Asia/Tokyo")
    second = pd.concat(
        [
            stamped(SHORT[1030:1290], tz="Asia/Tokyo"),
            stamped(SHORT[2000:2100], "2024-03-02", tz="Asia/Tokyo"),
        ]
    )
    model = iso.DIG(window=100).fit({"night": first, "nap": second[["c", "a", "b"]]})
    windows = model.windows_
    assert windows["recording"].tolist() == ["night"] * 10 + ["nap"] * 3
    assert windows["start"].tolist() == [*range(0, 1000, 100), 0, 100, 260]
    assert windows["start_time"][12] == pd.Timestamp("2024-03-02", tz="Asia/Tokyo")
    assert (windows["end_time"] - windows["start_time"] == pd.Timedelta("990ms")).all()
    assert_array_equal(iso.DIG(window=100).fit_transform([first, second]), model.embedding_)
    iso.save(model, tmp_path / "model")
    pd.testing.assert_frame_equal(iso.load(tmp_path / "model").windows_, windows)


def test_one_recording_does_not_colour_the_next():
    quiet, loud = SHORT[:3000], 5 * SHORT[3000:]
    forth, back = (
        iso.DIG(window=100, span=3).fit(x).distances() for x in ([quiet, loud], [loud, quiet])
    )
    assert_allclose(forth, np.roll(back, (30, 30), (0, 1)))


def test_values_per_window():
    model = iso.DIG(window=4).fit({"x": SHORT[:9], "y": SHORT[9:17]})
    numbers = np.append(np.nan, np.arange(1.0, 17))
    assert model.per_window(numbers).tolist() == [2, 5.5, 10.5, 14.5]
    labels = {"y": [*"ccca", None, None, None, None], "x": [*"abbbaaba", "b"]}
    assert model.per_window(labels).astype(object).fillna("-").tolist() == ["b", "a", "c", "-"]
    with pytest.raises(ValueError, match="16 values, for 17 samples"):
        model.per_window(numbers[1:])


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({}, SHORT.T, "transpose"),
        ({"window": 99}, [SHORT, SHORT[:50]], "Recording 1, of 50 samples"),
        ({"window": 3000}, SHORT, "at least 3 windows"),
        ({}, np.ones(500), "constant"),
        ({"window": 3, "distance": "kl"}, SHORT, "window=4 or more"),
        ({}, [SHORT, SHORT[:, :2]], "3 channels, but recording 1 2"),
        ({}, pd.concat([stamped(SHORT)] * 2), "go backwards"),
        ({}, {"a": SHORT, "b": SHORT * [1, np.nan, 1]}, "recording 'b' has 6,000 NaN"),
        ({"window": 1000, "knn": 9}, SHORT, "knn=9 needs"),
    ],
)
def test_bad_input_is_named(settings, X, message):
    with pytest.raises(ValueError, match=message):
        iso.DIG(**settings).fit(X)


def test_results_repeat_on_any_number_of_threads(threaded):
    assert_allclose(
        iso.DIG(n_jobs=1).fit_transform(SHORT), iso.DIG().fit_transform(SHORT), atol=1e-9
    )


def test_the_anndata_function_and_its_plot(tmp_path):
    signal = iso.datasets.recording(6000, 3)
    signal.obs["night"] = np.repeat(["one", "two"], 3000)
    shuffled = signal[np.random.default_rng(0).permutation(6000)].copy()
    windows = iso.tl.dig(shuffled, recording="night", time="time", window=100)
    model = iso.DIG(window=100).fit([signal.X[:3000], signal.X[3000:]])
    assert_allclose(windows.obsm["X_dig"], model.embedding_)
    assert_allclose(windows.obs["start_time"], np.arange(60))
    assert_array_equal(windows.obs["stage"], model.per_window(signal.obs["stage"]))
    windows.write_h5ad(tmp_path / "windows.h5ad")
    path = iso.pl.time_course(iso.read(tmp_path / "windows.h5ad"), "stage").lines[0].get_xydata()
    assert_allclose(path, np.insert(model.embedding_, 30, np.nan, axis=0))


def test_restarting_times_need_their_recordings_named():
    signal = iso.datasets.recording(2000, 2)
    signal.obs = signal.obs.assign(
        time=np.tile(np.arange(1000), 2), start=1.5, who=np.arange(2000) // 1000
    )
    with pytest.raises(ValueError, match="with recording="):
        iso.tl.dig(signal, time="time")
    windows = iso.tl.dig(signal, time="time", recording="who", window=50)
    assert (windows.obs["start_input"] == 1.5).all()


@pytest.mark.parametrize("spell", [pd.Index, lambda x: x.astype(str), lambda x: x.to_period("s")])
def test_a_break_is_seen_in_times_of_any_type(spell):
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.r_[0:230, 10**7 : 10**7 + 200], "s")
    windows = iso.DIG(window=100).fit(pd.DataFrame(SHORT[:430], spell(times))).windows_
    assert windows["stretch"].tolist() == [0, 0, 1, 1]
    assert windows["start_time"].tolist() == times[[0, 100, 230, 330]].tolist()


def test_a_stray_short_recording_is_named_and_flat_arrays_are_recordings():
    with pytest.raises(ValueError, match="Recording 1, of 4 samples"):
        iso.DIG().fit([SHORT, SHORT[:4]])
    model = iso.DIG(window=100).fit([SHORT[:500, 0], SHORT[500:800, 0]])
    assert model.windows_["recording"].tolist() == [0] * 5 + [1] * 3
    with pytest.raises(ValueError, match="out of order"):
        model.per_window(pd.Series(SHORT[:800, 0])[::-1])
