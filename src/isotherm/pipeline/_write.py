"""The files of a run."""

from os import PathLike
from pathlib import Path

import anndata

from isotherm import pl
from isotherm.io import output_folder


def write(
    result: anndata.AnnData, folder: str | PathLike[str], *, overwrite: bool = False
) -> list[Path]:
    """Write `result.h5ad` and `map.png` for the result of `run`, all or nothing."""
    with output_folder(Path(folder), overwrite) as staged:
        with anndata.settings.override(allow_write_nullable_strings=True):
            result.write_h5ad(staged / "result.h5ad")
        figure = pl.overview(result, genes=list(result.uns["run"]["genes"]))
        figure.savefig(staged / "map.png", dpi=130)
        return sorted(Path(folder, file.name) for file in staged.iterdir())
