"""The files of a run, and of new cells placed on its map."""

import warnings
from collections.abc import Callable, Collection
from functools import partial
from os import PathLike
from pathlib import Path

import anndata
from matplotlib.figure import Figure

from isotherm import pl, report
from isotherm._settings import MODEL, RESULT_FILES
from isotherm.core import progress, working
from isotherm.io import output_folder, save, write_csv, write_h5ad
from isotherm.pipeline._atlas import Atlas
from isotherm.pipeline._summary import summarize
from isotherm.pipeline._tables import cell_table, tables

Writer = Callable[[Path], object]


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


def write_files(
    writers: dict[str, Writer],
    folder: Path,
    overwrite: bool,
    verbose: bool | int | None = None,
    owned: Collection[str] = (),
) -> list[Path]:
    """Write all the files or none. Earlier ones that are `owned` go too."""
    with working(verbose=verbose), output_folder(folder, overwrite, owned) as staged:
        for name, writer in progress(writers.items(), "Writing"):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")  # the boxes show it
                writer(staged / name)
    return [folder / name for name in sorted(writers)]


def write_figure(draw: Callable[[], Figure], path: Path) -> None:
    """Draw and save."""
    draw().savefig(path, dpi=130)
