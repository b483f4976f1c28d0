"""The command for sunspots and active regions."""

from pathlib import Path
from typing import Literal

import isotherm as iso
from isotherm.cli._app import Jobs, Output, Overwrite, Quiet, app, show


@app.command
def sunspots(
    *files: Path,
    output: Output,
    size: int = 3,
    n_components: int = 3,
    method: Literal["svd", "nmf"] = "svd",
    distance: Literal["grassmann", "hellinger"] = "grassmann",
    n_clusters: int | None = None,
    neutral_line: bool = False,
    no_maps: bool = False,
    random_state: int = 0,
    n_jobs: Jobs = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Describe solar active regions by the geometry of their patches, and cluster them.

    Parameters
    ----------
    files
        FITS files or folders. A region's names differ by continuum, magnetogram, bitmap or mask.
    output
        A new folder for the tables, and each region's maps and picture.
    size
        The side of a patch, in pixels.
    n_components
        The number of atoms in a dictionary.
    method
        How a dictionary is found.
    distance
        Compare regions by which patterns they have (grassmann), or how they use them (hellinger).
    n_clusters
        By default it is chosen from 2 to 10, given four regions or more.
    neutral_line
        Compare only the patches within ten pixels of where the polarities meet.
    no_maps
        Only compare and cluster, which is far quicker for many regions.
    random_state
        The seed of the samples of patches.
    """
    iso.io.check_output(output, overwrite)
    with iso.core.working(n_jobs, False if quiet else None):
        study = iso.pipeline.SunspotStudy.of(
            iso.applications.solar.read_regions(files),
            size=size,
            n_components=n_components,
            method=method,
            distance=distance,
            n_clusters=n_clusters,
            neutral_line=neutral_line,
            maps=not no_maps,
            random_state=random_state,
        )
        paths = study.write(output, overwrite)
    if not quiet:
        show(study.summary(), paths)
