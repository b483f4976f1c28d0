"""A Dask cluster by its address, checked before any work is sent."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from isotherm import __version__

_PATIENCE = 30  # seconds


@contextmanager
def connect(
    address: str, inputs: Sequence[Path] = (), folder: Path | None = None
) -> Iterator[None]:
    """Be the client of a scheduler whose workers see the inputs, and the folder for the output."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ValueError(
            "--scheduler needs the extra dask: pip install 'dask[distributed]'"
        ) from None
    try:
        client = Client(address, timeout=_PATIENCE / 3)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        _check_workers(client, address, inputs, folder)
        try:
            yield
        except (KilledWorker, CancelledError) as error:
            raise ConnectionError(f"The cluster at {address} could not finish: {error}") from None


def _check_workers(client: Any, address: str, inputs: Sequence[Path], folder: Path | None) -> None:
    try:
        client.wait_for_workers(1, _PATIENCE)
    except TimeoutError:
        raise ConnectionError(f"No worker has joined the scheduler at {address}.") from None

    def inspect(paths: list[Path]) -> str:  # sent whole, since a worker may lack isotherm
        import importlib.util

        if importlib.util.find_spec("isotherm") is None:
            return "lacks isotherm"
        if (version := importlib.import_module("isotherm").__version__) != __version__:
            return f"has isotherm {version}, and not {__version__}"
        return next((f"cannot see {path}" for path in paths if not path.exists()), "")

    with tempfile.NamedTemporaryFile(prefix=".isotherm-", dir=folder) as mark:
        paths = [path.resolve() for path in (*inputs, Path(mark.name)) if folder and path.exists()]
        for worker, fault in client.run(inspect, paths).items():
            if fault:
                name = Path(mark.name).name
                raise ValueError(
                    f"The worker {worker} {fault.replace(name, '')}. Workers need the "
                    "same isotherm, and the inputs and the output folder at the same paths."
                )
