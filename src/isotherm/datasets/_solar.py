"""Active regions whose kind is known."""

import numpy as np

from isotherm.core import RandomState, as_seed, check_choice, check_integer


def active_region(
    kind: str = "simple", size: int = 64, *, random_state: RandomState = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The continuum and magnetogram of one round spot, or of a touching "bipolar" pair.

    Width, strength, polarity and tilt are drawn at random, and both images have 2% of noise.

    Examples
    --------
    >>> continuum, magnetogram = active_region("bipolar")
    >>> bool(magnetogram.min() < -1000 < 1000 < magnetogram.max())
    True
    """
    check_choice("kind", kind, ["simple", "bipolar"])
    check_integer("size", size, 16)
    rng = np.random.default_rng(as_seed(random_state))
    rows, columns = np.indices((size, size)) / size - 0.5
    width, tilt = rng.uniform(0.06, 0.1), rng.uniform(0, 2 * np.pi)

    def spot(offset: float) -> np.ndarray:
        apart = np.hypot(rows - offset * np.sin(tilt), columns - offset * np.cos(tilt))
        return np.exp(-((apart / width) ** 2) / 2)

    field = spot(0) if kind == "simple" else spot(1.5 * width) - spot(-1.5 * width)
    field *= rng.choice([-1, 1]) / np.abs(field).max()
    noise = rng.normal(0, 0.02, (2, size, size))
    return 1 - 0.8 * np.abs(field) + noise[0], rng.uniform(1500, 2500) * (field + noise[1])
