"""Reading data, and writing results so that nothing is ever half-written."""

from isotherm.io._folder import check_output, output_folder
from isotherm.io._read import read
from isotherm.io._table import write_csv

__all__ = ["check_output", "output_folder", "read", "write_csv"]
