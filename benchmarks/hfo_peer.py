"""Run mne-hfo's RMS detector in its own environment: hfo_peer.py SIGNALS.npy THRESHOLD N_RUNS."""

import sys
import time
from pathlib import Path

import mne
import numpy as np
from mne_hfo import RMSDetector


def main(file, threshold, n_runs):
    signals, times = np.load(file), []
    raw = mne.io.RawArray(signals, mne.create_info(len(signals), 2000, "seeg"))
    for _ in range(int(n_runs)):
        start = time.perf_counter()
        detector = RMSDetector(threshold=float(threshold), filter_band=(80, 500))
        detector.fit(raw)
        times.append(time.perf_counter() - start)
    events = detector.hfo_df.rename(columns={"channels": "channel"})
    events.to_csv(Path(file).with_suffix(".csv"))
    Path(file).with_suffix(".txt").write_text(str(min(times)))


if __name__ == "__main__":
    main(*sys.argv[1:])
