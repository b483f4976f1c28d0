"""Set-up that the tests share with the examples in docstrings and in the manual."""

from importlib.util import find_spec
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("agg")


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """Without the `neural` extra, leave out the modules and tests that import PyTorch."""
    if find_spec("torch") or collection_path.suffix != ".py" or collection_path == Path(__file__):
        return None
    lines = collection_path.read_text(encoding="utf-8").splitlines()
    return any(line.startswith(("import torch", "from torch")) for line in lines) or None


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    from matplotlib import pyplot as plt

    plt.close("all")
