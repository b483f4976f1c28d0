import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, signal, stats

import isotherm as iso
from isotherm.applications import eeg
from isotherm.applications.eeg._spans import outside, overlaps, runs, union

RATE = 2000


@pytest.fixture(scope="module")
def planted():
    return iso.datasets.oscillations(30, 6, amplitude=12, spacing=3)


def burst(frequency, amplitude, n=120):
    return amplitude * np.hanning(n) * np.sin(2 * np.pi * frequency * np.arange(n) / RATE)


def quiet(n_channels=1, duration=20):
    return iso.datasets.oscillations(duration, n_channels, amplitude=0, random_state=1)[0]


def scores(found, truth):
    return tuple(eeg.agreement(found.hfos, truth)[["n_found", "n_unmarked"]])


@pytest.mark.parametrize("method", ["robust", "staba"])
@pytest.mark.parametrize(("amplitude", "fewest"), [(0, 0), (8, 95), (10, 100)])
def test_planted_bursts_are_found_and_nothing_else(method, amplitude, fewest):
    signals, truth = iso.datasets.oscillations(amplitude=amplitude)
    found = eeg.detect(signals, RATE, method=method)
    n_found, n_false = scores(found, truth)
    assert (len(truth), n_false) == (100, 0)
    assert fewest <= n_found == len(found.events) <= 100 * amplitude


def test_frequent_events_and_slow_ripples_do_not_hide():
    signals, truth = iso.datasets.oscillations(40, frequencies=(95, 120), spacing=0.5)
    assert scores(eeg.detect(signals, RATE), truth) == (len(truth), 0)
    assert scores(eeg.detect(signals, RATE, method="staba"), truth)[0] < len(truth) / 2


def test_the_published_detector_equals_its_obvious_version():
    trace = iso.datasets.oscillations(60, amplitude=7, spacing=3)[0][0]
    y = signal.sosfiltfilt(signal.butter(4, (80, 500), "bandpass", output="sos", fs=RATE), trace)
    assert_allclose(eeg.band_pass(trace, RATE)[400:-400], y[400:-400], atol=1e-9)
    rms, inner, spans = np.sqrt(np.convolve(y**2, np.ones(6) / 6, "same")), slice(200, -200), []
    for start, stop in runs(rms > rms[inner].mean() + 5 * rms[inner].std()):
        if stop - start > 12:
            is_close = spans and start - spans[-1][1] < 20
            spans.append([spans.pop()[0] if is_close else start, stop])
    peaks = signal.find_peaks(abs(y), abs(y[inner]).mean() + 3 * abs(y[inner]).std())[0]
    spans = [(a, b - a) for a, b in spans if ((a <= peaks) & (peaks < b)).sum() >= 6]
    events = eeg.detect(trace, RATE, method="staba", reject=False).events
    assert len(spans) > 10
    assert_array_equal(events[["sample", "n_samples"]], spans)


def test_scale_sign_threads_and_storage_change_nothing(planted, tmp_path):
    signals, truth = planted
    found = eeg.detect(signals, RATE, n_jobs=1)
    assert scores(found, truth) == (len(truth), 0)
    assert_allclose(found.hfos["peak_frequency"], truth["frequency"], atol=12)
    assert_array_equal(found.hfos["trial_type"] == "ripple", found.hfos["peak_frequency"] < 250)
    np.save(tmp_path / "x.npy", 0.3 - 1e-6 * signals)
    again = eeg.detect(np.load(tmp_path / "x.npy", mmap_mode="r"), RATE, n_jobs=2)
    pd.testing.assert_frame_equal(again.events.iloc[:, :7], found.events.iloc[:, :7])
    assert_allclose(eeg.standardize(again.hfos), eeg.standardize(found.hfos), atol=1e-3)


@pytest.mark.parametrize("shift", [-110, -95, -60, -25, 0])
def test_an_event_across_epochs_counts_once(shift):
    trace = quiet()[0]
    trace[10 * RATE + shift :][:120] += burst(200, 12)
    asked, whole = [], eeg.Recording.from_array(trace, RATE)

    def read(start, stop):
        asked.append(stop - start)
        return whole.read(start, stop)

    found = eeg.detect(eeg.Recording(read, RATE, len(trace), ["A"], [""]), epoch=5)
    assert len(found.events) == 1
    assert max(asked) == 7 * RATE


def test_flat_and_missing_stretches_count_for_nothing(planted):
    signals, truth = planted[0].copy(), planted[1]
    signals[0], signals[1] = 3, np.nan
    signals[2, : 20 * RATE], signals[3, : 20 * RATE] = 0, np.nan
    truth = truth[(truth["channel"] > "3") | (truth["channel"] > "1") & (truth["onset"] > 20)]
    for montage in ("recorded", "average"):
        found = eeg.detect(signals, RATE, montage=montage, threshold=8)
        assert scores(found, truth) == (len(truth), 0)
        assert found.channels["rate"].isna().tolist() == [True] * 2 + [False] * 4
        assert "throughout: '0', '1'" in repr(found)
    assert_allclose(60 * found.channels["minutes"], [0, 0, 9.8, 9.8, 29.8, 29.8], atol=0.01)
    assert np.isnan(signals[1]).all()


def test_each_artefact_gets_its_reason_and_large_focal_events_stay():
    signals = quiet(8)
    signals[0, 4000:] += 3000
    signals[:, 10000:10120] += burst(150, 15)
    signals[1, 16000:16200] += 300 * signal.windows.gaussian(200, 6)
    signals[2, 22000:22120] += burst(300, 200)
    signals[3, 28000:28200] += 300 * signal.windows.gaussian(200, 8) + burst(300, 10, 200)
    signals[4, 34000:34120] += burst(200, 15)
    signals[4, 34200] = np.nan
    events = eeg.detect(signals, RATE).events
    verdicts = events["artefact"].astype(object).fillna("kept").groupby(events["onset"].round())
    assert verdicts.agg(list).to_dict() == {
        2: ["transient"],
        5: ["widespread"] * 8,
        8: ["ringing"],
        11: ["kept"],
        14: ["kept"],
        17: ["gap"],
    }
    assert len(eeg.detect(signals, RATE, reject=False).hfos) == len(events) - 1
    smeared = eeg.detect(signals, RATE, montage="average").events.query("10.5 < onset < 11.5")
    assert smeared["artefact"].value_counts()["reference"] == 7
    assert smeared["channel"][smeared["artefact"].isna()].tolist() == ["2"]


@pytest.mark.parametrize("pitch", [180, 256.3])
def test_steady_tones_are_found_and_hide_no_events(planted, pitch):
    signals, truth = planted[0][:1], planted[1].query("channel == '0'")
    hum = 20 * np.sin(2 * np.pi * pitch * np.arange(signals.shape[1]) / RATE + 1)
    assert scores(eeg.detect(signals + hum, RATE, notch=False), truth)[0] < len(truth)
    assert scores(found := eeg.detect(signals + hum, RATE), truth) == (len(truth), 0)
    assert f"removed at {pitch:.0f} Hz" in repr(found)
    assert "removed" not in repr(eeg.detect(signals, RATE))


@pytest.mark.parametrize("least", [0, 10])
def test_a_tone_that_changes_in_strength_is_no_event(least):
    time = np.arange(40 * RATE) / RATE
    hum = (least + 20 * (time % 10 > 8)) * np.sin(2 * np.pi * 150 * time)
    found = eeg.detect(quiet(1, 40) + hum, RATE)
    assert len(found.hfos) == 0 < len(found.events)


def test_a_noisy_contact_stays_out_of_the_average(planted):
    signals, truth = planted[0].copy(), planted[1].query("channel != '2'")
    signals[2] = np.random.default_rng(0).normal(0, 200, signals.shape[1])
    assert scores(eeg.detect(signals, RATE, montage="average"), truth)[0] > 0.9 * len(truth)


def test_bipolar_pairs_follow_the_contacts_names(planted):
    names = ["EEG A'10-Ref", "EEG A'9-Ref", "POL B 01", "b02", "B4", "Cz"]
    recording = eeg.Recording.from_array(planted[0], RATE, names)
    found = eeg.detect(recording, montage="bipolar")
    assert list(found.channels.index) == ["A'9-A'10", "B 01-b02"]
    assert "neighbour: 'B4', 'Cz'" in repr(found)
    assert_allclose(found.trace("A'9-A'10", 5, 50), (planted[0][1] - planted[0][0])[5:50])
    assert recording.touching(["a'10"], "bipolar") == ["A'9-A'10"]


def test_a_sine_has_the_features_of_its_closed_form():
    amplitude, omega = 3, 2 * np.pi * 173 / RATE
    wave = amplitude * np.sin(omega * np.arange(3000))
    own = eeg.event_features(wave, [(500, 2500)], RATE).iloc[0]
    assert len(own) == 33
    assert own["teager_mean"] == pytest.approx((RATE * amplitude * np.sin(omega)) ** 2)
    expected = {
        "amplitude_mean": 2 * amplitude / np.pi,
        "envelope_mean": amplitude,
        "line_length_mean": RATE * 4 * amplitude / np.pi * np.sin(omega / 2),
        "curvature_mean": RATE**2 * 8 * amplitude / np.pi * np.sin(omega / 2) ** 2,
        "n_peaks": 2 * 173,
    } | dict.fromkeys(["peak_frequency", "spectral_centroid", "frequency_50"], 173)
    assert_allclose(own[list(expected)], list(expected.values()), rtol=3e-3)


def test_features_equal_scipys_whatever_their_company():
    y = eeg.band_pass(quiet(duration=2)[0], RATE)
    spans = [(0, 30), (300, 341), (900, 1100), (2000, 2055), (3950, 4000)]
    table = eeg.event_features(y, spans, RATE)
    for (start, stop), (_, own) in zip(spans, table.iterrows(), strict=True):
        assert_allclose(own, eeg.event_features(y, [(start, stop)], RATE).iloc[0])
        size = abs(y[start:stop])
        moments = size.mean(), size.std(), stats.skew(size), stats.kurtosis(size, fisher=False)
        assert_allclose(own.filter(like="amplitude"), moments)
        grid, power = signal.periodogram(y[start:stop], RATE, "hann", 1024, detrend=False)
        grid, power = (values[(grid >= 80) & (grid <= 500)] for values in (grid, power))
        edges = np.r_[grid - RATE / 2048, grid[-1] + RATE / 2048]
        expected = {
            "peak_power": power.max(),
            "spectral_centroid": np.average(grid, weights=power),
            "frequency_25": np.interp(0.25, np.r_[0, power.cumsum()] / power.sum(), edges),
            "spectral_entropy": stats.entropy(power, base=len(power)),
            "fast_ripple_ratio": power[(grid >= 250) & (grid < 500)].sum()
            / power[grid < 250].sum(),
        }
        assert_allclose(own[list(expected)], list(expected.values()))


def test_like_events_cannot_be_told_apart_and_unlike_ones_can():
    signals = [
        iso.datasets.oscillations(121, frequencies=(own, own), spacing=0.4, random_state=i)[0][0]
        for i, own in enumerate([120, 120, 350])
    ]
    hfos = eeg.detect(signals, RATE).hfos
    table = eeg.compare_groups(eeg.standardize(hfos), hfos["channel"])
    alike, unlike = table.iloc[0], table.iloc[1]
    assert (*alike[:2], *unlike[:2]) == ("0", "1", "0", "2")
    assert alike["upper"] > 0.45
    assert max(unlike["upper"], unlike["linear_error"]) < 0.02
    assert eeg.compare_groups(eeg.standardize(hfos), hfos["channel"], min_events=400).empty


def test_a_curved_sheet_has_fewer_dimensions_than_components_and_its_own_subspace():
    rng = np.random.default_rng(0)
    u, v = rng.uniform(0, 2 * np.pi, (2, 400))
    torus = np.column_stack([np.cos(u), np.sin(u), np.cos(v), np.sin(v)])
    row = eeg.dimensions(torus).loc["all"]
    assert (round(row["dimension"]), row["n_components"]) == (2, 4)
    planes = linalg.block_diag(*rng.uniform(-1, 1, (2, 300, 2)))
    row = eeg.compare_groups(planes, np.repeat(["a", "b"], 300)).iloc[0]
    assert_allclose(row[["chordal", "chordal_floor"]].astype(float), [np.sqrt(2), 0], atol=1e-6)
    assert row["linear_error"] > 0.3 > row["upper"]


@pytest.mark.parametrize("seed", range(4))
def test_subspace_distances_follow_the_principal_angles(seed):
    rng = np.random.default_rng(seed)
    A, B = rng.normal(size=(9, 3)), rng.normal(size=(9, 2 + seed))
    angles, surplus = linalg.subspace_angles(A, B), abs(seed - 1)
    expected = {
        "geodesic": np.sqrt(angles @ angles + surplus * np.pi**2 / 4),
        "chordal": np.sqrt(np.sum(np.sin(angles) ** 2) + surplus),
        "projection": np.linalg.norm(A @ np.linalg.pinv(A) - B @ np.linalg.pinv(B)),
    }
    for metric, distance in expected.items():
        assert eeg.subspace_distance(A, B, metric) == pytest.approx(distance)
        assert eeg.subspace_distance(B, A, metric) == pytest.approx(distance)
        assert eeg.subspace_distance(A, A @ rng.normal(size=(3, 5)), metric) < 1e-12


@pytest.mark.parametrize("seed", range(10))
def test_spans_behave_as_masks(seed):
    rng = np.random.default_rng(seed)
    spans, others = (rng.integers(1, [90, 9], (n, 2)).cumsum(axis=1) for n in (20, seed))
    mask = np.zeros(100, bool)
    for start, stop in others:
        mask[start:stop] = True
    assert_array_equal(union(others), runs(mask))
    assert overlaps(spans, others).tolist() == [mask[a:b].any() for a, b in spans]
    rest = [i for part in outside(others, slice(20, 70)) for i in range(100)[part]]
    assert rest == [i for i in range(20, 70) if not mask[i]]


def test_asymmetry_and_nested_states():
    assert eeg.asymmetry(pd.Series([6, 1, 3, np.nan], list("abcd")), ["a"]) == 0.5
    states = pd.DataFrame({"onset": [4, 2], "duration": [1, 7], "trial_type": ["ictal", "sleep"]})
    found = eeg.states_of(pd.DataFrame({"onset": [1, 2, 4.5, 9]}), states)
    assert found.tolist() == ["baseline", "sleep", "ictal", "baseline"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampling_rate": 1000}, "1000 Hz is too low.*ends below 500 Hz"),
        ({"sampling_rate": None}, "sampling_rate must be"),
        ({"recording": np.zeros((4000, 2))}, "Transpose"),
        ({"recording": np.zeros(100)}, "needs a second"),
        ({"band": (250, 80)}, "upper edge"),
        ({"montage": "bipolar"}, "neighbouring contacts"),
        ({"montage": "average"}, "needs 3 good channels"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        eeg.detect(**{"recording": np.zeros((2, 4000)), "sampling_rate": RATE} | options)
