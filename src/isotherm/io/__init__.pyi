from ._courses import read_study
from ._csv import write_csv
from ._fcs import copy_fcs, open_fcs
from ._h5ad import on_disk, write_h5ad
from ._labels import read_labels
from ._models import load, read_array, read_items, save, write_array, write_items
from ._nifti import ENDING, Volumes, read_volumes, short_names
from ._output import check_output, nearest_existing, output_file, output_folder
from ._read import read
from ._reading import NOTES, Refusal, existing, reading
from ._storable import is_mapped, spare_key, storable
from ._streams import bytes_in_memory, load_streams, subset
from ._subjects import read_design

__all__ = [
    "ENDING",
    "NOTES",
    "Refusal",
    "Volumes",
    "bytes_in_memory",
    "check_output",
    "copy_fcs",
    "existing",
    "is_mapped",
    "load",
    "load_streams",
    "nearest_existing",
    "on_disk",
    "open_fcs",
    "output_file",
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
    "short_names",
    "spare_key",
    "storable",
    "subset",
    "write_array",
    "write_csv",
    "write_h5ad",
    "write_items",
]
