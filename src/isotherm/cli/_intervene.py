"""The command for time courses under interventions."""

from pathlib import Path
from typing import Literal

import isotherm as iso
from isotherm.cli._app import Jobs, Output, Overwrite, Quiet, app, show, split


@app.command
def intervene(
    counts: Path,
    samples: Path,
    interventions: Path,
    *,
    output: Output,
    subject: str | None = None,
    time: str | None = None,
    covariates: tuple[str, ...] = (),
    dates: Literal["day-first", "month-first"] | None = None,
    scale: Literal["asinh", "ratios", "proportions", "none"] = "asinh",
    min_prevalence: float = 0.2,
    model: Literal["linear", "boosted"] = "linear",
    lags: int = 2,
    memory: int = 2,
    interactions: int = 0,
    step: float | None = None,
    horizon: int = 5,
    fdr: float = 0.2,
    random_state: int = 0,
    n_jobs: Jobs = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Find what a diet, drug or event does to features that are followed over time.

    Parameters
    ----------
    counts
        A table of samples by features, either way round.
    samples
        A table with each sample's name, subject, and time or date.
    interventions
        A table with the columns name, start and end, and perhaps subject and level.
    output
        A new folder for effects.csv, errors.csv, picture.png, transfer.isotherm and summary.txt.
    subject
        The column of subjects, if its title does not show it.
    time
        The column of times or dates, if its title does not show it.
    covariates
        Columns that describe the subjects.
    dates
        How to read 03/04/2024, if no other date shows it.
    scale
        How counts are normalised. Use none for values that already are.
    min_prevalence
        Keep features that are seen in over this share of the samples.
    model
        Whether to add boosted trees to the linear model.
    lags
        How many past steps of the features predict the next.
    memory
        How many steps of the interventions do.
    interactions
        How many products of two inputs to add.
    step
        The time between steps, in days for dates. By default the median gap between samples.
    horizon
        How many steps to look ahead.
    fdr
        The false discovery rate.
    random_state
        The seed of the splits and resamples.
    """
    iso.io.check_output(output, overwrite)
    iso.core.check_number("fdr", fdr, 0, 1, exclusive=True)
    tables, notes = iso.io.read_study(
        counts,
        samples,
        interventions,
        subject=subject,
        time=time,
        covariates=split(covariates),
        dates=dates,
    )
    transfer = iso.dynamics.TransferFunction(
        lags=lags,
        memory=memory,
        model=model,
        interactions=interactions,
        step="auto" if step is None else step,
        random_state=random_state,
    )
    with iso.core.working(n_jobs, False if quiet else None):
        courses = iso.dynamics.TimeCourses.from_counts(
            **tables, scale=scale, min_prevalence=min_prevalence
        )
        study = iso.pipeline.InterventionStudy.of(courses, transfer, fdr, horizon)
    paths = study.write(output, notes, overwrite)
    if not quiet:
        show("\n".join([*notes, study.summary()]), paths)
