import numpy as np
import pandas as pd
import pytest
from samples import published

import isotherm as iso
from isotherm.applications import cytometry
from isotherm.applications.cytometry._beads import masses_of
from isotherm.applications.cytometry._smooth import _smooth


def error(found, truth):
    return np.sqrt(np.var(np.asarray(found) - truth, axis=0).mean())


@pytest.fixture(scope="module")
def run():
    run = iso.datasets.mass_cytometry(8000, 12, turnover=1.5)
    return run.to_df(), run.obs["time"].to_numpy(), run.layers["log_gain"], run.obs["population"]


@pytest.fixture(scope="module")
def drift(run):
    return cytometry.detrend(*run[:2])


@pytest.mark.parametrize(("size", "turnover"), [(1, 0), (1, 1.5), (0, 1.5), (0, 0)])
def test_drift_is_found_and_a_changing_mix_is_not_taken_for_it(size, turnover):
    run = iso.datasets.mass_cytometry(drift=size, turnover=turnover)
    truth = run.layers["log_gain"]
    found = cytometry.detrend(run, run.obs["time"]).log_gains()
    assert error(found, truth) < (0.02 if size else 0.01)
    means = np.log(run.X.reshape(20, -1, 30).mean(axis=1)).repeat(2500, axis=0)
    assert (error(means, truth) > 0.1) == bool(turnover)


def test_correction_divides_by_the_gains_and_leaves_nothing_to_find(run, drift):
    X, time = run[:2]
    corrected = drift.correct(X)
    gains = np.exp([np.interp(time, own.index, np.log(own)) for _, own in drift.gains.items()])
    pd.testing.assert_frame_equal(corrected, X / gains.T, check_dtype=False)
    assert ((corrected == 0) == (X == 0)).all(axis=None)
    assert np.abs(cytometry.detrend(corrected, time).log_gains()).mean() < 0.01
    with pytest.raises(ValueError, match="in that order"):
        drift.correct(X.iloc[:, ::-1])
    with pytest.raises(ValueError, match="8,000 events"):
        drift.correct(X[:10])


def test_row_order_and_the_unit_of_time_change_nothing(run, drift):
    order = np.random.default_rng(0).permutation(8000)
    shuffled = cytometry.detrend(run[0].iloc[order], 1000 * run[1][order] + 5, n_jobs=1)
    np.testing.assert_allclose(shuffled.log_gains(), drift.log_gains()[order], atol=1e-4)


def test_runs_between_resets_are_fitted_apart_but_a_stray_time_is_no_reset(run, drift):
    X, time = run[:2]
    with pytest.warns(UserWarning, match="500 cells are left"):
        joined = cytometry.detrend(pd.concat([X, 3 * X[:500], X]), np.r_[time, time[:500], time])
    expected = np.vstack([drift.log_gains(), np.zeros((500, 12)), drift.log_gains()])
    np.testing.assert_allclose(joined.log_gains(), expected, atol=1e-4)
    assert len(cytometry.detrend(X, np.where(np.arange(8000) == 5000, 0, time)).runs) == 1


def test_a_clog_is_followed(run):
    X, time, truth, _ = run
    step = -0.7 * (np.arange(8000) >= 4000)[:, None]
    found = cytometry.detrend(X * np.exp(step), time).log_gains()
    away = np.abs(np.arange(8000) - 4000) > 250
    assert error(found[away], (truth + step)[away]) < 0.04


def test_chance_and_a_few_bright_events_give_no_channel_a_drift_of_its_own():
    rng = np.random.default_rng(0)
    levels = rng.choice([0.05, 3, 40], (6, 30))[rng.integers(6, size=6000)]
    X = rng.poisson(levels * rng.lognormal(0, 0.8, levels.shape)).astype(float)
    X[1000:1060, 4] = 3e4
    assert cytometry.detrend(X, np.arange(6000)).fold_change.max() < 1.05


def test_labels_few_channels_and_coarse_times_serve(run):
    X, time, truth, labels = run
    assert error(cytometry.detrend(X, time, labels=labels).log_gains(), truth) < 0.035
    assert error(cytometry.detrend(X.iloc[:, :8], time).log_gains(), truth[:, :8]) < 0.045
    assert error(cytometry.detrend(X, time.round(1)).log_gains(), truth) < 0.045


def test_channels_without_signal_take_the_shared_curve(run):
    X = run[0].assign(empty=0.0, background=100 + 1000 * run[1])
    drift = cytometry.detrend(X, run[1], markers=X.columns[:-1])
    assert drift.source.tolist() == ["cells"] * 12 + ["other channels"] * 2
    assert error(drift.log_gains()[:, -2:], run[2].mean(axis=1, keepdims=True)) < 0.03


def test_a_change_in_one_kind_of_cell_is_flagged(run):
    X, time, _, labels = run
    is_changing = labels == labels.mode()[0]
    signal = np.random.default_rng(0).poisson(100 * np.exp(is_changing * time))
    with pytest.warns(UserWarning, match="disagree about the trend in 'kinetic'"):
        drift = cytometry.detrend(X.assign(kinetic=signal), time, labels=labels)
    assert drift.table()["disputed"].tolist() == [False] * 12 + [True]
    assert drift.trends.loc["kinetic"].idxmax() == labels[is_changing].cat.codes.iloc[0]


def test_the_smoother_keeps_a_curve_and_drops_noise():
    rng, curve = np.random.default_rng(0), np.sin(np.linspace(0, 5, 100))
    precision = rng.uniform(25, 400, 100)
    noise = rng.normal(size=100) / np.sqrt(precision)
    assert error(_smooth(curve + noise + 3, precision)[0], curve) < 0.4 * noise.std()
    assert _smooth(noise, precision)[0].std() < 0.15 * noise.std()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, t: (X[:1999], t[:1999]), "takes 2,000 cells"),
        (lambda X, t: (np.arcsinh(X / 5), t), "look transformed"),
        (lambda X, t: (X, 0 * t), "same time"),
        (lambda X, t: (X, t[1:]), "each of 8,000 events"),
        (lambda X, t: (X.iloc[:, :2], t), "takes 3 channels"),
    ],
)
def test_unfit_input_is_refused(run, change, message):
    with pytest.raises(ValueError, match=message):
        cytometry.detrend(*change(*run[:2]))


def test_drift_planted_in_the_thymus_is_recovered():
    X = 5 * np.sinh(iso.read(published("cytometry/wishbone_thymus_masscyt.fcs")).X)
    planted = iso.datasets.mass_cytometry(*X.shape)
    truth = planted.layers["log_gain"]
    X = np.random.default_rng(0).permutation(X) * np.exp(truth)
    assert error(cytometry.detrend(X, planted.obs["time"]).log_gains(), truth) < 0.025


def test_masses_are_read_from_names_as_instruments_write_them():
    names = ["Ce140Di", "Y89Di", "CD4(Nd145)Dd", "(Ir191)Di", "BCKG190Di", "CD3(Er170Di)", "Pr141"]
    assert masses_of(names).tolist() == [140, 89, 145, 191, 190, 170, 141]
    assert not masses_of(["Time", "CD127", "B710-A", "Event_length", "FL10", "B220", "Ki67"]).any()


def test_bead_factors_have_their_closed_forms():
    time = np.linspace(0, 1, 500)
    gain = np.exp(-time)
    X = pd.DataFrame(np.outer(gain, [100, 200]), columns=["Ce140Di", "Eu151Di"])
    beads, aims = cytometry.find_beads(X, [140, 151], mask=time >= 0), {140: 100, 151: 200}
    found = cytometry.bead_drift(X, time, beads, aims).log_gains()
    np.testing.assert_allclose(found[100:-100, 0], np.log(gain[100:-100]), atol=1e-12)
    X[:] = [50.0, 80.0]
    beads = cytometry.find_beads(X, [140, 151])
    corrected = cytometry.bead_drift(X, time.round(1), beads, aims).correct(X)
    np.testing.assert_allclose(corrected / X, 2.359551, rtol=1e-6)


@pytest.mark.parametrize("n_beads", [25, 400, 8000])
def test_beads_are_gated_however_rare_and_doublets_are_told_apart(n_beads):
    run = iso.datasets.mass_cytometry(8000, 8, n_beads=n_beads, random_state=n_beads)
    X, is_bead = run.to_df(), (run.obs["population"] == "bead").to_numpy()
    assert cytometry.find_beads(X[~is_bead]) is None
    assert cytometry.find_beads(X[~is_bead], [151, 153]) is None
    doublets = X[is_bead][:3] + X[~is_bead][:3].to_numpy()
    beads = cytometry.find_beads(pd.concat([X, doublets]))
    assert not beads.mask[np.r_[~is_bead, [True] * 3]].any()
    assert beads.mask.sum() >= 0.95 * n_beads
    assert beads.near.tolist() == [*is_bead, True, True, True]


def test_real_beads_are_found_among_cells():
    events = cytometry.read_events(published("cytometry/raw_cytof.fcs"))
    beads = cytometry.find_beads(events.counts)
    assert (beads.near.sum(), events.counts.shape[1]) == (150, 49)
    assert events.counts["Ir191Di"][beads.mask].median() < 5 < 90 < beads.mask.sum()
    assert cytometry.find_beads(events.counts[~beads.near]) is None


@pytest.mark.parametrize(("size", "limit"), [(0.15, 0.075), (0, 0.008)])
def test_stripes_are_found_and_not_invented(size, limit):
    image, truth = iso.datasets.mass_image(stripes=size)
    assert error(np.log(cytometry.image_drift(image).stripes[0]), truth) < limit


def test_the_edge_of_a_round_core_is_no_stripe_and_dim_channels_borrow():
    rows, columns = np.mgrid[-128:128, -128:128]
    for size, limit in (0, 0.01), (0.15, 0.085):
        image, truth = iso.datasets.mass_image(256, 3, stripes=size)
        image *= np.hypot(rows, columns) < 110
        image[2] = np.random.default_rng(0).poisson(image[2] / 500)
        found = np.log(cytometry.image_drift(image).stripes.to_numpy())
        assert error(found[40:-40, 2], truth[40:-40]) < limit


def test_only_lone_bright_pixels_are_hot():
    image = np.full((1, 20, 20), 3.0)
    image[0, 0, 0], image[0, 5, 5], image[0, 9, 9] = 500, 54, 53
    image[0, 12:16, 12:16], image[0, 13, 13] = 1000, 1200
    expected = image.copy()
    expected[0, [0, 5], [0, 5]] = 3
    np.testing.assert_equal(cytometry.image_drift(image, stripes=False).correct(image), expected)
    with pytest.warns(UserWarning, match="stripes were left"):
        assert cytometry.image_drift(image, hot_pixels=None).hot_pixels.empty


def test_slow_drift_goes_only_on_request_and_has_a_control():
    cells = iso.datasets.mass_cytometry(64 * 64, 9, drift=0).X
    image = np.kron(cells.T.reshape(9, 64, 64), np.ones((4, 4))) / 16
    truth = np.linspace(0, -0.6, 256)[:, None]
    image *= np.exp(truth)
    assert error(np.log(cytometry.image_drift(image).gains), 0) < 0.03
    drift = cytometry.image_drift(image, slow=True)
    assert error(np.log(drift.slow), truth) < 0.03
    assert error(np.log(drift.control), 0) < 0.02
