import pytest
import samples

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
