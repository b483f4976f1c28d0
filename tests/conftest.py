import pytest
import samples
from threadpoolctl import threadpool_limits

import isotherm as iso


@pytest.fixture
def curve():
    return samples.curve()


@pytest.fixture(scope="session")
def _experiment():
    return iso.datasets.experiment(600, 150)


@pytest.fixture
def cells(_experiment):
    """Counts from a small simulated experiment, which a test may change."""
    return _experiment.copy()


@pytest.fixture
def threaded():
    """BLAS and OpenMP have a thread a core, as for users, though `make test` gives them one."""
    with threadpool_limits(iso.core.n_threads()):
        yield


@pytest.fixture
def small_blocks(monkeypatch):
    """Small data then takes many blocks, and large results go to disk."""
    monkeypatch.setattr("isotherm.core._matrix.BLOCK_ENTRIES", 2**13)
    monkeypatch.setattr("isotherm.core._containers.BLOCK_ENTRIES", 2**13)
    monkeypatch.setattr("isotherm.core._containers._LARGEST_READ", 2**14)
    monkeypatch.setattr("isotherm._annotated._values._MOST_ENTRIES", 2**12)
    monkeypatch.setattr("isotherm.denoise._panels._MOST_IN_MEMORY", 2**12)
    monkeypatch.setattr("isotherm.denoise._panels._PANEL_ENTRIES", 2**13)


@pytest.fixture
def never_whole(monkeypatch, small_blocks):
    """Fail if a stream of over 100 columns is read whole."""
    read = iso.core.Stream._read

    def guarded(stream):
        assert stream.shape[1] <= 100
        return read(stream)

    monkeypatch.setattr(iso.core.Stream, "_read", guarded)
