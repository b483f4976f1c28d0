"""The command for drift in mass cytometry."""

from pathlib import Path
from typing import Literal

import isotherm as iso
from isotherm.cli._app import Jobs, Output, Overwrite, Quiet, app, show, split


@app.command
def drift(
    *inputs: Path,
    output: Output,
    method: Literal["auto", "cells", "beads"] = "auto",
    beads: tuple[str, ...] = (),
    baseline: Path | None = None,
    remove_beads: bool = False,
    time: str | None = None,
    channels: tuple[str, ...] = (),
    slow: bool = False,
    keep_stripes: bool = False,
    keep_hot_pixels: bool = False,
    random_state: int = 0,
    n_jobs: Jobs = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Remove the drift in a mass cytometer's sensitivity, with or without beads.

    Parameters
    ----------
    inputs
        FCS files of raw counts; or images, as MCD, text or TIFF; or a folder of either.
    output
        A new folder for the corrected files, gains.csv, channels.csv, picture.png and summary.txt.
    method
        What shows the drift. With auto the cells do, and any beads set each file's level.
    beads
        The beads' masses, if they are not 140,151,153,165,175 or 139,141,159,169,175.
    baseline
        An FCS file whose beads set the level. By default the beads of all inputs do.
    remove_beads
        Leave out the beads and their doublets.
    time
        The channel of times, if it is not called Time, or "order" for the order of the rows.
    channels
        The channels to correct. By default those with a mass in their name.
    slow
        In images, remove slow drift too, and with it any true gradient from top to bottom.
    keep_stripes
        In images, leave the stripes along scan lines.
    keep_hot_pixels
        In images, leave the hot pixels.
    random_state
        The seed of the clusters.
    """
    paths, are_images = iso.pipeline.drift_inputs(inputs, output)
    iso.io.check_output(output, overwrite)
    if are_images and (method != "auto" or beads or baseline or remove_beads or time or channels):
        raise ValueError("--method, --time, --channels and the beads' options are for FCS files.")
    if not are_images and (slow or keep_stripes or keep_hot_pixels):
        raise ValueError("--slow, --keep-stripes and --keep-hot-pixels are for images.")
    if not all(mass.isdecimal() for mass in split(beads)):
        raise ValueError(f"--beads takes masses, such as 140,151,153, not {','.join(beads)}.")
    with iso.core.working(n_jobs, False if quiet else None):
        if are_images:
            images = iso.pipeline.ImageDriftStudy.of(
                paths,
                **{"hot_pixels": None} if keep_hot_pixels else {},
                stripes=not keep_stripes,
                slow=slow,
                random_state=random_state,
            )
            summary, written = images.summary(), images.write(output, overwrite)
        else:
            events = iso.pipeline.EventDriftStudy.of(
                paths,
                method,
                masses=list(map(int, split(beads))) or None,
                baseline=baseline,
                time=time,
                channels=split(channels),
                random_state=random_state,
            )
            summary, written = events.summary(), events.write(output, overwrite, remove_beads)
    if not quiet:
        show(summary, written)
