"""The one way that hot loops are compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a serial loop that is cached on disk and releases the GIL.

    Threads come from `imap`, never from numba, whose OpenMP runtime can clash with other
    libraries'. Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
    """
    policy = numba.njit(  # noqa: TID251
        cache=True,
        nogil=True,
        error_model="numpy",
        fastmath={"reassoc", "contract", "nsz", "arcp"},
    )
    return cast(Function, policy(function))


@compiled
def assign(out: np.ndarray, values: np.ndarray) -> None:
    """`out[:] = values` for compiled loops, where that takes seconds to compile."""
    for i in range(len(values)):
        out[i] = values[i]
