import json
from dataclasses import replace

import edfio
import numpy as np
import pandas as pd
import pybv
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from samples import published

import isotherm as iso
from isotherm.applications import eeg
from isotherm.cli import main

NAMES = ["LA1", "LA2", "LA3", "LA4", "=B1", "ECG"]


@pytest.fixture(scope="module")
def planted():
    signals, truth = iso.datasets.oscillations(40, 6, amplitude=14, spacing=0.5)
    return signals, truth.assign(channel=np.array(NAMES)[truth["channel"].astype(int)])


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_edf(path, signals, names=NAMES, rates=None, annotations=()):
    channels = [
        edfio.EdfSignal(trace, rate, label=name, physical_dimension="uV")
        for trace, rate, name in zip(signals, rates or [2000] * len(names), names, strict=True)
    ]
    edfio.Edf(channels, annotations=annotations).write(path)


def test_the_command(planted, tmp_path, capsys):
    signals, truth = planted
    write_edf("a.edf", signals)
    (tmp_path / "fits.csv").write_text("Onset;Duration\n10,5;15\n")
    options = "--states fits.csv --zone la1,LA2 --min-events 78"
    command = ["hfo", "a.edf", "-o", "out", *options.split()]
    assert main(command) == 0
    assert "Left out as not EEG: 'ECG'" in capsys.readouterr().out

    events = pd.read_csv("out/events.tsv", sep="\t", keep_default_na=False)
    assert list(events.columns[:2]) == ["onset", "duration"]
    assert events["onset"].is_monotonic_increasing
    assert_allclose(events["onset"], events["sample"] / 2000)
    assert set(events["artefact"]) == {"n/a"}
    assert set(events) <= set(json.loads((tmp_path / "out/events.json").read_text()))
    truth = truth[truth["channel"] != "ECG"].replace("=B1", "'=B1")
    assert eeg.agreement(events, truth)[["recall", "precision"]].tolist() == [1, 1]
    assert ((events["state"] == "ictal") == events["onset"].between(10.5, 25.5)).all()
    rates = pd.read_csv("out/rates.csv")
    assert_allclose(rates["rate"], 79 / 39.8 * 60, rtol=0.02)
    assert rates["in_zone"].tolist() == [True] * 2 + [False] * 3
    pairs = pd.read_csv("out/comparisons.csv")
    assert pairs["by"].value_counts().to_dict() == {"state": 1, "zone": 1, "channel": 10}
    assert pairs["upper"].min() > 0.35
    assert len(pd.read_csv("out/dimensions.csv")) == 1 + 2 + 2 + 5

    assert main(command) == 1
    assert "already exists" in capsys.readouterr().err


def test_states_keep_their_labels_under_another_title_or_case(tmp_path):
    (tmp_path / "a.csv").write_text("onset,duration,State\n1,2,Sleep\n5,1,fit\n8,2,SLEEP\n")
    assert eeg.read_states("a.csv")["trial_type"].tolist() == ["Sleep", "fit", "Sleep"]


def test_a_recording_without_events(tmp_path):
    write_edf("a.edf", iso.datasets.oscillations(3, amplitude=0)[0], ["A1"])
    assert main(["hfo", "a.edf", "-o", "out", "--zone", "A1", "--quiet"]) == 0
    assert pd.read_csv("out/events.tsv", sep="\t").empty
    assert pd.read_csv("out/comparisons.csv").empty
    assert "HFOs: 0" in (tmp_path / "out/summary.txt").read_text()


def test_brainvision_with_its_table_of_channels(planted, tmp_path):
    signals = planted[0][:, :8000]
    pybv.write_brainvision(
        data=1e-6 * signals, sfreq=2000, ch_names=NAMES, fname_base="s_ieeg", folder_out="."
    )
    with (tmp_path / "s_ieeg.vmrk").open("a") as markers:
        markers.write("Mk1=New Segment,,1,1,0\nMk2=New Segment,,3001,1,0\n")
    rows = ["name type status", "LA1 SEEG good", "LA2 seeg Bad", "LA3 SEEG n/a", "LA4 EEG good"]
    table = tmp_path / "s_channels.tsv"
    table.write_text("\n".join(rows).replace(" ", "\t"))
    recording = eeg.read_recording("s_ieeg.vhdr", exclude=["=B1"])
    assert recording.names == ["LA1", "LA3"]
    assert recording.bad_spans.tolist() == [[3000, 3001]]
    assert_allclose(recording.read(10, 7000), signals[[0, 2], 10:7000], atol=1e-4)
    assert eeg.read_recording("s_ieeg.vhdr", channels=["LA2"]).names == ["LA2"]
    table.write_text("name\tstatus\nLA1\tgood\nLA9\tbad\n")
    with pytest.raises(ValueError, match=r"no channel 'LA9'.*s_channels\.tsv lists it"):
        eeg.read_recording("s_ieeg.vhdr")
    table.write_text("name\tstatus\nLA1\tgood\nLA2\tnoisy\n")
    with pytest.raises(ValueError, match="not 'noisy'"):
        eeg.read_recording("s_ieeg.vhdr")
    (tmp_path / "s_ieeg.eeg").unlink()
    with pytest.raises(ValueError, match=r"missing: .*s_ieeg\.eeg"):
        eeg.read_recording("s_ieeg.vhdr")


def test_mixed_rates_are_never_resampled(planted, tmp_path):
    rates, names = [250, 2000, 4000, 2000], ["Cz", "A1", "Sound", "A2"]
    signals = [trace[: 4 * rate] for trace, rate in zip(planted[0], rates, strict=False)]
    write_edf("a.edf", signals, names, rates, [edfio.EdfAnnotation(1, 2, "BAD movement")])
    recording = eeg.read_recording("a.edf")
    assert (recording.names, recording.sampling_rate) == (["A1", "A2"], 2000)
    assert recording.notes == ("Left out as not sampled at 2000 Hz: 'Cz', 'Sound'.",)
    assert_allclose(recording.read(70, 5000), np.array(signals[1::2])[:, 70:5000], atol=1e-3)
    assert_allclose(60 * eeg.detect(recording).channels["minutes"], 1.6)
    faster = eeg.read_recording("a.edf", exclude=["A1", "A2"])
    assert_allclose(faster.read(70, 5000)[0], signals[2][70:5000], atol=1e-3)
    with pytest.raises(ValueError, match="Cz at 250 Hz, A1 at 2000 Hz"):
        eeg.read_recording("a.edf", channels=["Cz", "A1"])
    with pytest.raises(ValueError, match="250 Hz is too low"):
        eeg.detect(eeg.read_recording("a.edf", channels=["Cz"]))
    (tmp_path / "cut.edf").write_bytes((tmp_path / "a.edf").read_bytes()[:-100])
    assert "holds 3 s of 4 s" in eeg.read_recording("cut.edf").notes[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.edf --channels LA11", "Did you mean 'LA1'"),
        ("a.edf --zone RH1", "no channel 'RH1'"),
        ("a.edf --band 250 1000", "2000 Hz is too low"),
        ("a.edf --states late.csv", "the recording lasts 2 s"),
        ("a.edf --states clock.csv", "number of seconds, not '10:15:00'"),
        ("late.csv", "give an .edf"),
        ("junk.edf", "junk.edf is damaged"),
    ],
)
def test_faults_name_their_cause_and_write_nothing(planted, tmp_path, capsys, arguments, message):
    write_edf("a.edf", planted[0][:, :4000])
    (tmp_path / "late.csv").write_text("onset,duration\n3600,5\n")
    (tmp_path / "clock.csv").write_text("onset,duration\n10:15:00,5\n")
    (tmp_path / "junk.edf").write_text("no recording")
    assert main(["hfo", *arguments.split(), "-o", "out"]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_many_events_are_drawn_as_rates(planted):
    found = eeg.detect(planted[0], 2000)
    crowded = replace(found, events=pd.concat([found.events] * 20))
    mesh = iso.pl.hfo_timeline(crowded, ax=Figure().add_subplot()).collections[0]
    assert_allclose(mesh.get_array().mean(axis=1), 20 * found.channels["n_hfos"] / 40 * 60)


def test_events_in_a_real_recording_are_among_its_marks():
    stem = "eeg/fedele_hfo/sub-01_task-interictalsleep_run-01_"
    marks = pd.read_csv(published(stem + "events.tsv"), sep="\t")
    marks["channel"] = marks["trial_type"].str.replace(r".*_(\D+)(\d+)-", r"\1\2-\1", regex=True)
    found = eeg.detect(eeg.read_recording(published(stem + "ieeg.vhdr")), montage="bipolar")
    scores = eeg.agreement(found.hfos, marks)
    assert len(found.channels) == 43
    assert scores["n_found"] >= 12
    assert scores["precision"] > 0.85


def test_sleep_recordings_are_refused():
    with pytest.raises(ValueError, match=r"100 Hz is too low.*cannot show"):
        eeg.detect(eeg.read_recording(published("eeg/sleep_edf/short_psg.edf")))
    with pytest.raises(ValueError, match="annotations, but no signals"):
        eeg.read_recording(published("eeg/sleep_edf/SC4001EC-Hypnogram.edf"))
