"""The commands for white-matter lesions."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

import isotherm as iso
from isotherm.cli._app import Jobs, Output, Overwrite, Quiet, app, show

group = App(name="lesions", help="Map and measure white-matter lesions on FLAIR, for research.")
app.command(group)

Files = Annotated[tuple[Path, ...], Parameter(consume_multiple=True, show_default=False)]
Numbers = Annotated[tuple[float, ...], Parameter(consume_multiple=True, show_default=False)]


@dataclass(frozen=True)
class Images:
    """NIfTI files on the grids of the FLAIRs, one for each and in the same order.

    Parameters
    ----------
    lesions
        Masks of lesions: to learn from, or to score a segmentation by.
    t1
        T1-weighted scans.
    grey
        Probabilities of grey matter.
    white
        Probabilities of white matter.
    fluid
        Probabilities of cerebrospinal fluid.
    ventricles
        Masks of the ventricles. By default they are found in the images.
    brain
        Masks of the brain, if the FLAIRs are not brain-extracted.
    """

    lesions: Files = ()
    t1: Files = ()
    grey: Files = ()
    white: Files = ()
    fluid: Files = ()
    ventricles: Files = ()
    brain: Files = ()


Others = Annotated[Images, Parameter(name="*", group="Other images")]


@group.command
def train(
    flair: list[Path],
    /,
    *,
    output: Output,
    images: Others = Images(),
    lesion_value: int | None = None,
    features: Literal["compact", "texton"] = "compact",
    classifier: Literal["forest", "svm"] = "forest",
    n_estimators: int = 100,
    random_state: int = 0,
    n_jobs: Jobs = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Learn what lesions look like from scans with masks of them.

    Parameters
    ----------
    flair
        Brain-extracted FLAIR scans as NIfTI, one a subject.
    output
        A new folder for lesions.isotherm, scores.csv and scores.png.
    lesion_value
        The value that marks lesions, if the masks mark other things too.
    features
        Intensity at several scales and place in the brain, or 2,000 filters of a patch.
    classifier
        A random forest, or a linear support vector machine.
    n_estimators
        The number of trees.
    random_state
        The seed of the samples and trees.
    """
    iso.io.check_output(output, overwrite)
    if not images.lesions:
        raise ValueError("Training needs --lesions, with a mask for each FLAIR.")
    model = iso.applications.brain.LesionSegmenter(
        features, classifier, n_estimators=n_estimators, random_state=random_state
    )
    with iso.core.working(n_jobs, False if quiet else None):
        cohort = iso.pipeline.Cohort({"flair": flair, **asdict(images)}, lesion_value)
        summary, paths = iso.pipeline.train_lesions(cohort, model, output, overwrite)
    if not quiet:
        show(summary, paths)


@group.command
def segment(
    model: Path,
    flair: list[Path],
    /,
    *,
    output: Output,
    images: Others = Images(),
    lesion_value: int | None = None,
    threshold: float | None = None,
    zone: float = 3.0,
    split: Literal["connected", "cut"] = "connected",
    icv: Numbers = (),
    n_jobs: Jobs = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Map lesions, and measure their periventricular and deep volumes.

    Parameters
    ----------
    model
        The folder that train wrote, or the lesions.isotherm in it.
    flair
        Brain-extracted FLAIR scans as NIfTI.
    output
        A new folder for burden.csv, and each scan's maps and picture.
    lesion_value
        The value that marks lesions, if the masks mark other things too.
    threshold
        The probability above which a voxel is lesion. By default the model's.
    zone
        How many mm from the ventricles count as periventricular. 10 is common too.
    split
        Count whole lesions that reach the zone, or only the voxels within it.
    icv
        Each subject's intracranial volume in mL. By default the sum of the tissue maps, or else
        the volume of the extracted brain.
    """
    iso.io.check_output(output, overwrite)
    with iso.core.working(n_jobs, False if quiet else None):
        cohort = iso.pipeline.Cohort({"flair": flair, **asdict(images)}, lesion_value)
        summary, paths = iso.pipeline.segment_lesions(
            cohort, model, output, overwrite, icv, threshold=threshold, zone=zone, split=split
        )
    if not quiet:
        show(summary, paths)
