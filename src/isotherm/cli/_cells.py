"""The commands for single cells."""

import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import isotherm as iso
from isotherm._settings import MODEL, RESULT_FILES, ReadOptions, Resources, Settings
from isotherm.cli._app import Jobs, Output, Quiet, app, show, split

if TYPE_CHECKING:
    from anndata import AnnData

_STAGES, _LONG_RUN = ".isotherm-stages", 20_000  # cells

Reading = Annotated[ReadOptions, Parameter(name="*", group="Input")]


@app.command
def run(
    *inputs: Path,
    output: Output,
    reading: Reading = ReadOptions(),  # noqa: B008
    settings: Annotated[Settings, Parameter(name="*", group="Analysis")] = Settings(),  # noqa: B008
    resources: Annotated[Resources, Parameter(name="*", group="Large runs")] = Resources(),  # noqa: B008
    overwrite: bool = False,
    quiet: Quiet = False,
) -> None:
    """Filter, map, cluster and denoise cells, and find the states that differ between conditions.

    Parameters
    ----------
    inputs
        Raw counts or cytometry, in one file or in a file or folder a sample: Cell Ranger output,
        h5ad, zarr, loom, Matrix Market, CSV, TSV, Excel, Parquet, npy or FCS.
    output
        A new folder for report.html, result.h5ad, map.png and the tables.
    overwrite
        Replace earlier results in that folder.
    """
    _check_output(output, overwrite, [*inputs, reading.samples, reading.metadata])
    settings, verbose = _split_lists(settings), False if quiet else None
    memory, address, home = resources.memory, resources.scheduler, iso.io.nearest_existing(output)
    room = iso.pipeline.Budget(memory).room
    with (
        iso.core.scratch_in(None if "TMPDIR" in os.environ else home),
        nullcontext() if address is None else iso.pipeline.connect(address, inputs, home),
    ):
        cells = _read(inputs, reading, settings.columns(), verbose, address is not None or room)
        if reading.samples is not None:
            settings = iso.pipeline.design_from_sheet(cells, settings)
        stages = resources.stages or (output / _STAGES if cells.n_obs >= _LONG_RUN else None)
        options: dict[str, Any] = asdict(settings) | {"memory": memory, "stages": stages}
        result = iso.pipeline.run(cells, verbose=verbose, **options)
        del cells
        paths = iso.pipeline.write(result, output, overwrite=overwrite, verbose=verbose)
    if not quiet:
        show(iso.pipeline.summarize(result), paths)
        if stages is not None:
            size = sum(path.stat().st_size for path in stages.glob("*.stage"))
            print(f"Stages for a rerun are in {stages} ({size / 1e6:,.0f} MB), and can be deleted.")


@app.command
def project(
    model: Path,
    /,
    *inputs: Path,
    output: Output = Path("isotherm-projected"),
    reading: Reading = ReadOptions(),  # noqa: B008
    layer: str | None = None,
    n_jobs: Jobs = None,
    overwrite: bool = False,
    quiet: Quiet = False,
) -> None:
    """Place new cells on a saved map.

    Parameters
    ----------
    model
        The folder or the model.isotherm of a run, or a PHATE that isotherm.save wrote.
    inputs
        The new cells, in any form that `run` takes.
    output
        A new folder for result.h5ad, cells.csv and map.png.
    layer
        The layer that holds the counts, if X does not.
    overwrite
        Replace earlier results in that folder.
    """
    if model.is_dir() and not (model := model / MODEL).exists():
        raise FileNotFoundError(f"{model} does not exist. A run with --use-rep writes none.")
    _check_output(output, overwrite, [model, *inputs, reading.samples, reading.metadata])
    atlas, verbose = iso.load(model), False if quiet else None
    atlas = iso.pipeline.Atlas.from_phate(atlas) if isinstance(atlas, iso.PHATE) else atlas
    if not isinstance(atlas, iso.pipeline.Atlas):
        raise ValueError(f"{model} holds a {type(atlas).__name__}, which is not a map.")
    cells = _read(inputs, reading, [], verbose)
    placed = atlas.place(cells, layer=layer, n_jobs=n_jobs, verbose=verbose)
    paths = iso.pipeline.write_placed(placed, atlas, output, overwrite=overwrite, verbose=verbose)
    if not quiet:
        show(iso.pipeline.summarize_placed(placed), paths)


@app.command
def demo(*, output: Output = Path("isotherm-demo"), overwrite: bool = False) -> None:
    """Analyse a simulated experiment, and score the result against the planted truth.

    Parameters
    ----------
    output
        A new folder for report.html, result.h5ad, map.png and the tables.
    overwrite
        Replace earlier results in that folder.
    """
    iso.io.check_output(output, overwrite)
    print("Simulated: cells on ten branches, one of whose tips the treatment enriches fourfold.")
    result = iso.pipeline.run(iso.datasets.experiment(), condition="condition", sample="sample")
    show(iso.pipeline.summarize(result), iso.pipeline.write(result, output, overwrite=overwrite))
    print("\nRecovery of the planted truth (1 is perfect):")
    for name, score in iso.pipeline.recovery(result).items():
        print(f"  {score:.2f}  {name}")


def _check_output(output: Path, overwrite: bool, inputs: Iterable[Path | None]) -> None:
    iso.io.check_output(output, overwrite)
    for path in filter(None, inputs):
        if path.name in RESULT_FILES and output.resolve() == path.resolve().parent:
            raise FileExistsError(f"The result would replace {path}. Choose another folder.")


def _read(
    inputs: Sequence[Path],
    reading: ReadOptions,
    columns: list[str],
    verbose: bool | None,
    backed: bool | float = False,
) -> AnnData:
    options = asdict(_split_lists(reading))
    options["labels"] = [*options["labels"], *columns]
    return iso.read(inputs, backed=backed, verbose=verbose, **options)


def _split_lists[Options: (Settings, ReadOptions)](options: Options) -> Options:
    lists: dict[str, Any] = {
        name: split(value) for name, value in asdict(options).items() if isinstance(value, tuple)
    }
    return replace(options, **lists)
