"""The files of a run."""

import warnings
from os import PathLike
from pathlib import Path

import anndata

from isotherm import pl
from isotherm.io import output_folder, write_csv
from isotherm.pipeline._tables import TABLES, tables


def write(
    result: anndata.AnnData, folder: str | PathLike[str], *, overwrite: bool = False
) -> list[Path]:
    """Write `result.h5ad`, `map.png` and the `tables` for the result of `run`, all or nothing."""
    with output_folder(Path(folder), overwrite, [f"{name}.csv" for name in TABLES]) as staged:
        with anndata.settings.override(allow_write_nullable_strings=True):
            result.write_h5ad(staged / "result.h5ad")
        for name, table in tables(result).items():
            write_csv(table, staged / f"{name}.csv")
        run = result.uns["run"]
        figure = pl.overview(result, genes=run["genes"], control=run["params"]["control"])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the boxes speak for themselves
            figure.savefig(staged / "map.png", dpi=130)
        return sorted(Path(folder, file.name) for file in staged.iterdir())
