"""Score and time the detector of high-frequency oscillations beside mne-hfo's."""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import edfio
import numpy as np
import pandas as pd
from scipy.signal.windows import gaussian
from tables import row, run_cases
from timing import best_times, timed

from isotherm.applications import eeg
from isotherm.datasets import oscillations

RATE = 2000
PEAK_OF_COMMAND = """
import sys
from isotherm.cli import main
from measure import resident_bytes
assert main(sys.argv[1:]) == 0
print(resident_bytes("VmHWM"))
"""


def peer(options, signals, threshold=3, n_runs=1):
    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder, "signals.npy"), np.asarray(signals, float))
        script = Path(__file__).with_name("hfo_peer.py")
        command = [options.peers, script, file, str(threshold), str(n_runs)]
        subprocess.run(command, check=True, capture_output=True)
        return pd.read_csv(file.with_suffix(".csv")), float(file.with_suffix(".txt").read_text())


def compare(options, case, signals, truth):
    def score(events):
        return "{n_found} found, {n_unmarked} other".format(**eeg.agreement(events, truth))

    ours, staba = (eeg.detect(signals, RATE, method=own).hfos for own in ("robust", "staba"))
    theirs = "; ".join(score(peer(options, signals, threshold)[0]) for threshold in (3, 5))
    row(case, f"{score(ours)} (staba: {score(staba)})", "mne-hfo at 3 sd; 5 sd", theirs)


def planted(options):
    cases = {
        "at 8x noise": {},
        "at 8x, 0.7 s apart": {"spacing": 0.7},
    }
    for name, settings in cases.items():
        signals, truth = oscillations(**settings, random_state=2027)
        compare(options, f"{len(truth)} bursts {name}", signals, truth)


def artefacts(options):
    signals, truth = oscillations(random_state=2028)
    for i, start in enumerate(((truth["onset"] + 3) * RATE).astype(int)):
        if i % 2:
            signals[0, start:] += 100 * (-1) ** (i // 2)
        else:
            signals[0, start : start + 200] += 100 * gaussian(200, 5)
    compare(options, "100 bursts at 8x, with 50 steps and 50 sharp spikes", signals, truth)


def speed(options):
    for duration, n_channels in (120, 8), (1200, 8):
        signals = oscillations(duration, n_channels, random_state=2029)[0]
        (ours,) = best_times(partial(eeg.detect, signals, RATE), n_runs=3)
        theirs = peer(options, signals, n_runs=2)[1]
        case = f"Detect in {n_channels} channels x {duration // 60} min"
        row(case, f"{ours:.2f} s", "mne-hfo", f"{theirs:.2f} s ({theirs / ours:.1f}x)")


def memory(_):
    signals = oscillations(1200, 8, random_state=2030)[0]
    for hours in 1, 4:
        with tempfile.TemporaryDirectory() as folder:
            channels = [
                edfio.EdfSignal(np.tile(trace, 3 * hours), RATE, label=f"A{i}")
                for i, trace in enumerate(signals, 1)
            ]
            edfio.Edf(channels).write(file := Path(folder, "a.edf"))
            arguments = ["hfo", file, "-o", Path(folder, "out"), "--quiet"]
            command = [sys.executable, "-c", PEAK_OF_COMMAND, *arguments]
            peak, seconds = timed(
                partial(subprocess.check_output, command, cwd=Path(__file__).parent)
            )
        row(
            f"`isotherm hfo` on 8 channels x {hours} h",
            f"{seconds:.1f} s, {int(peak) / 1e6:.0f} MB",
        )


def marked(options):
    stem = f"{options.data}/eeg/fedele_hfo/sub-01_task-interictalsleep_run-01_"
    found = eeg.detect(eeg.read_recording(stem + "ieeg.vhdr"), montage="bipolar")
    names, marks = found.channels.index, pd.read_csv(stem + "events.tsv", sep="\t")
    pairs = marks["trial_type"].str.replace(r".*_(\D+)(\d+)-", r"\1\2-\1", regex=True)
    signals = [found.trace(name, 0, found.recording.n_samples) for name in names]
    marks["channel"] = names.get_indexer(pairs)
    compare(options, f"{len(marks)} marks in 5 s of real bipolar EEG", signals, marks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python that has mne-hfo")
    run_cases(parser, [planted, artefacts, speed, memory], [marked])
