"""Intracranial EEG with planted oscillations."""

import numpy as np
import pandas as pd
from scipy import fft

from isotherm.core import RandomState, as_seed, check_integer, check_number

_BURST = 0.06  # seconds


def oscillations(
    duration: float = 600,
    n_channels: int = 1,
    *,
    sampling_rate: float = 2000,
    amplitude: float = 8,
    frequencies: tuple[float, float] = (120, 400),
    spacing: float = 5.9,
    random_state: RandomState = 0,
) -> tuple[np.ndarray, pd.DataFrame]:
    """Channels by samples of 1/f noise with bursts, and a table of the bursts.

    The noise has a standard deviation of 1 from 80 to 500 Hz. Each burst is 60 ms of a sine under
    a Hann window that peaks at `amplitude`. They come `spacing` seconds apart, on each channel in
    turn. The table gives their `onset`, `duration`, `channel` and `frequency`.

    Examples
    --------
    >>> signals, truth = oscillations(30, 2)
    >>> signals.shape, len(truth)
    ((2, 60000), 8)
    """
    check_number("duration", duration, 1)
    check_integer("n_channels", n_channels)
    check_number("sampling_rate", sampling_rate, 2 * max(100, *frequencies), exclusive=True)
    check_number("amplitude", amplitude)
    check_number("spacing", spacing, 2 * _BURST)
    rng, n = np.random.default_rng(as_seed(random_state)), round(duration * sampling_rate)
    grid = fft.rfftfreq(n, 1 / sampling_rate)
    gains = np.maximum(grid, 1) ** -0.5
    gains /= np.sqrt(2 / n * np.sum(gains[(grid >= 80) & (grid <= 500)] ** 2))
    signals, bursts = np.empty((n_channels, n)), []
    times = np.arange(round(_BURST * sampling_rate)) / sampling_rate
    window = amplitude * np.hanning(len(times))
    for channel, trace in enumerate(signals):
        trace[:] = fft.irfft(fft.rfft(rng.normal(size=n)) * gains, n)
        for turn in range(int(duration / spacing) - 1):
            start = round((turn + 0.5 + channel / n_channels) * spacing * sampling_rate)
            frequency, phase = rng.uniform(*frequencies), rng.uniform()
            trace[start : start + len(times)] += window * np.sin(
                2 * np.pi * (frequency * times + phase)
            )
            bursts.append((start / sampling_rate, _BURST, str(channel), frequency))
    truth = pd.DataFrame(bursts, columns=["onset", "duration", "channel", "frequency"])
    return signals, truth.sort_values("onset", ignore_index=True)
