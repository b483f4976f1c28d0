"""Designs of experiments, and tests in which the sample is the unit."""

from isotherm.inference._count_test import count_test
from isotherm.inference._design import Design, contrasts

__all__ = ["Design", "contrasts", "count_test"]
