"""Reading data, and writing results so that nothing is ever half-written."""

from isotherm.io._csv import write_csv
from isotherm.io._h5ad import write_h5ad
from isotherm.io._labels import read_labels
from isotherm.io._models import load, save
from isotherm.io._output import check_output, output_folder
from isotherm.io._read import read
from isotherm.io._reading import NOTES
from isotherm.io._storable import spare_key, storable

__all__ = [
    "NOTES",
    "check_output",
    "load",
    "output_folder",
    "read",
    "read_labels",
    "save",
    "spare_key",
    "storable",
    "write_csv",
    "write_h5ad",
]
