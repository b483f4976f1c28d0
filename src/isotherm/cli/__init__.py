"""The command line. Heavy imports wait until a command runs, so that `--help` is instant."""

import signal
import sys
import threading
from collections.abc import Sequence
from typing import Any

from cyclopts import CycloptsError

from isotherm.cli import (  # noqa: F401
    _brain,
    _cells,
    _cytometry,
    _design,
    _earth,
    _eeg,
    _intervene,
    _permute,
    _solar,
)
from isotherm.cli._app import app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. A fault in the input gives one line and a non-zero status."""
    if arguments is None:  # as a program: let a polite kill clear up as Ctrl-C does
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        sys.unraisablehook = _repeat_interrupt
    try:
        app(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        return _fail(str(error), 2)
    except KeyError as error:
        return _fail(str(error.args[0]), 1)
    except (ValueError, OSError, MemoryError, ImportError) as error:
        return _fail(str(error) or "Out of memory.", 1)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)
    return 0


def _repeat_interrupt(ignored: Any) -> None:
    """Python drops an interrupt that lands in a finaliser, and h5py runs many."""
    if ignored.exc_type is KeyboardInterrupt:  # a moment later, or it would be dropped here too
        threading.Timer(0.05, signal.raise_signal, [signal.SIGTERM]).start()
    else:
        sys.__unraisablehook__(ignored)


def _fail(message: str, status: int) -> int:
    print("isotherm: error:", " ".join(message.split()), file=sys.stderr)
    return status
