"""Reading data, and writing results so that nothing is ever half-written."""

from isotherm.io._courses import read_study
from isotherm.io._csv import write_csv
from isotherm.io._h5ad import on_disk, write_h5ad
from isotherm.io._labels import read_labels
from isotherm.io._models import load, read_array, read_items, save, write_array, write_items
from isotherm.io._nifti import Volumes, read_volumes
from isotherm.io._output import check_output, nearest_existing, output_folder
from isotherm.io._read import read
from isotherm.io._reading import NOTES, Refusal, existing, reading
from isotherm.io._storable import is_mapped, spare_key, storable
from isotherm.io._streams import bytes_in_memory, load_streams, subset
from isotherm.io._subjects import read_design

__all__ = [
    "NOTES",
    "Refusal",
    "Volumes",
    "bytes_in_memory",
    "check_output",
    "existing",
    "is_mapped",
    "load",
    "load_streams",
    "nearest_existing",
    "on_disk",
    "output_folder",
    "read",
    "read_array",
    "read_design",
    "read_items",
    "read_labels",
    "read_study",
    "read_volumes",
    "reading",
    "save",
    "spare_key",
    "storable",
    "subset",
    "write_array",
    "write_csv",
    "write_h5ad",
    "write_items",
]
