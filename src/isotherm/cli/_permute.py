"""The command for permutation tests on brain maps."""

from contextlib import nullcontext
from pathlib import Path
from typing import Literal

import isotherm as iso
from isotherm.cli._app import Jobs, Output, Overwrite, Quiet, app, show, split


@app.command
def permute(
    *maps: Path,
    output: Output,
    design: Path | None = None,
    test: tuple[str, ...] = (),
    control: str | None = None,
    covariates: tuple[str, ...] = (),
    labels: tuple[str, ...] = (),
    blocks: str | None = None,
    exchange: Literal["auto", "within", "whole", "both", "means"] = "auto",
    scheme: Literal["auto", "permute", "flip", "both"] = "auto",
    in_order: bool = False,
    mask: Path | None = None,
    alternative: Literal["two-sided", "greater", "less"] = "two-sided",
    alpha: float = 0.05,
    n_permutations: int | None = None,
    method: Literal["exact", "tail", "rapidpt"] = "exact",
    step_down: bool = False,
    welch: bool = False,
    random_state: int = 0,
    n_jobs: Jobs = None,
    scheduler: str | None = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Test every voxel of some brain maps, with control of the family-wise error.

    Parameters
    ----------
    maps
        NIfTI files on one grid, a folder of them, or a 4-D file.
    output
        A new folder for statistic.nii.gz, pvalue.nii.gz, picture.png, peaks.csv and summary.txt.
    design
        A table with a row a map. Its columns may name the files, or their subjects and sessions.
    test
        The column to test: groups or a quantity. Without it, the mean is tested against 0.
    control
        The group to compare with.
    covariates
        Columns to adjust for.
    labels
        Columns whose numbers are codes for groups, and not quantities.
    blocks
        The column that says which maps belong together, such as the subject in a paired design.
    exchange
        How blocks are shuffled. For blocks of independent subjects, such as sites, use within.
    scheme
        Permute the maps or flip their signs. By default the design and the spreads decide.
    in_order
        Take the table's rows in the order of the maps, whatever they name.
    mask
        An image that is not 0 where voxels are to be tested.
    alternative
        The direction of the effect to look for.
    alpha
        The family-wise error.
    n_permutations
        By default 9,999, or 499 for a fitted tail.
    method
        Use all the shuffles as they are, fit their tail, or recover them from a sample of voxels.
    step_down
        Compare each voxel only with weaker ones, which can find more.
    welch
        Use Welch's t for two groups.
    random_state
        The seed of the shuffles.
    scheduler
        The address of a Dask scheduler, whose workers then run the shuffles.
    """
    iso.io.check_output(output, overwrite)
    tested, others, grouped = list(split(test)), list(split(covariates)), [blocks] if blocks else []
    if bool(columns := tested + others + grouped) != (design is not None):
        raise ValueError("--design goes with the columns to use: --test, --covariates or --blocks.")
    volumes, inside = iso.io.read_volumes(maps), None
    if any(path.resolve().parent == output.resolve() for path in volumes.paths):
        raise FileExistsError(f"{output} holds the maps. Choose another folder for the results.")
    if mask is not None:
        inside = abs(iso.io.read_volumes([mask], volumes).values[0]) > 0
        volumes = volumes.without(mask)
    notes: list[str] = []
    x = adjusted = together = None
    if design is not None:
        table, notes = iso.io.read_design(
            design, volumes.paths, columns, labels=list(split(labels)), in_order=in_order
        )
        x, adjusted, together = (table[own] if own else None for own in (tested, others, grouped))
    with nullcontext() if scheduler is None else iso.pipeline.connect(scheduler):
        result = iso.pipeline.VoxelTest.of(
            volumes,
            inside,
            x,
            covariates=adjusted,
            blocks=together,
            control=control,
            alternative=alternative,
            alpha=alpha,
            n_permutations=n_permutations,
            method=method,
            step_down=step_down,
            equal_var=not welch,
            scheme=scheme,
            exchange=exchange,
            random_state=random_state,
            n_jobs=n_jobs,
            verbose=False if quiet else None,
        )
    paths = result.write(output, notes, overwrite)
    if not quiet:
        show("\n".join([*notes, result.summary()]), paths)
