"""A run's result as one web page that opens offline."""

from isotherm.report._page import write

__all__ = ["write"]
