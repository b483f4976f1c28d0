"""Web pages that need no network: a run's result, and the network design calculator."""

from isotherm.report._calculator import Calculator
from isotherm.report._page import write

__all__ = ["Calculator", "write"]
