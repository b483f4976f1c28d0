"""The files of a run, and of new cells placed on its map."""

from functools import partial
from os import PathLike
from pathlib import Path

import anndata
from matplotlib.figure import Figure

from isotherm import pl, report
from isotherm._settings import MODEL, RESULT_FILES
from isotherm.io import save, write_csv, write_h5ad
from isotherm.pipeline._atlas import Atlas
from isotherm.pipeline._files import Writer, write_figure, write_files
from isotherm.pipeline._summary import summarize
from isotherm.pipeline._tables import cell_table, tables


def write(
    result: anndata.AnnData,
    folder: str | PathLike[str],
    *,
    overwrite: bool = False,
    verbose: bool | int | None = None,
) -> list[Path]:
    """Write the files of `isotherm run` for the result of `run`, all or nothing."""
    run, found = result.uns["run"], tables(result)
    overview = partial(pl.overview, result, genes=run["genes"], control=run["params"]["control"])
    writers: dict[str, Writer] = {
        "result.h5ad": partial(write_h5ad, result),
        **{f"{name}.csv": partial(write_csv, table) for name, table in found.items()},
        "map.png": partial(write_figure, overview),
        "report.html": partial(report.write, result, found, summarize(result, names_cells=False)),
    }
    if Atlas.fits(result):
        writers[MODEL] = lambda path: save(Atlas.from_result(result), path)
    return write_files(writers, Path(folder), overwrite, verbose, RESULT_FILES)


def write_placed(
    placed: anndata.AnnData,
    atlas: Atlas,
    folder: str | PathLike[str],
    *,
    overwrite: bool = False,
    verbose: bool | int | None = None,
) -> list[Path]:
    """Write the files of `isotherm project` for the result of `Atlas.place`, all or nothing."""

    def draw() -> Figure:
        figure = Figure((12, 5), layout="constrained")
        colors = [key for key in ("phate_cluster", "off_map") if key in placed.obs]
        titles = {"phate_cluster": "New cells, by cluster", "off_map": "Unlike any cell on the map"}
        for place, color in enumerate(colors, 1):
            ax = figure.add_subplot(1, len(colors), place)
            pl.embedding(placed, "phate", color, title=titles[color], behind=atlas.positions, ax=ax)
        return figure

    cells = cell_table(placed, placed.uns["project"]["written"])
    writers: dict[str, Writer] = {
        "result.h5ad": partial(write_h5ad, placed),
        "cells.csv": partial(write_csv, cells),
        "map.png": partial(write_figure, draw),
    }
    return write_files(writers, Path(folder), overwrite, verbose, RESULT_FILES)
