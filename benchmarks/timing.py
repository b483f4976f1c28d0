"""Timing within one process."""

import time

import numpy as np


def best_times(*calls, n_runs=5, enough=15):
    """The fastest run of each call. They take turns, so that none has the quieter moments."""
    times = []
    while len(times) < n_runs and np.sum(times) < enough:
        times.append([timed(call)[1] for call in calls])
    return np.min(times, axis=0)


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start
