"""The command for high-frequency oscillations."""

from pathlib import Path
from typing import Literal

import isotherm as iso
from isotherm.cli._app import Jobs, Output, Overwrite, Quiet, app, show, split


@app.command
def hfo(
    recording: Path,
    *,
    output: Output,
    montage: Literal["recorded", "bipolar", "average"] = "recorded",
    channels: tuple[str, ...] = (),
    exclude: tuple[str, ...] = (),
    band: tuple[float, float] = (80, 500),
    threshold: float = 5,
    method: Literal["robust", "staba"] = "robust",
    no_notch: bool = False,
    keep_artefacts: bool = False,
    epoch: float = 600,
    states: Path | None = None,
    zone: tuple[str, ...] = (),
    min_events: int = 200,
    random_state: int = 0,
    n_jobs: Jobs = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Find high-frequency oscillations in intracranial EEG. For research, not for diagnosis.

    Parameters
    ----------
    recording
        An EDF or BDF file, or a BrainVision header. A BIDS channels.tsv beside it is used.
    output
        A new folder for events.tsv, events.json, rates.csv, dimensions.csv, comparisons.csv,
        picture.png and summary.txt.
    montage
        Search the channels as they are, between neighbouring contacts, or less their average.
    channels
        Use just these. By default all good EEG channels, and only intracranial ones if known.
    exclude
        Channels to leave out.
    band
        The lower and upper edge of the pass band, in Hz.
    threshold
        How many standard deviations above its usual level the RMS must rise.
    method
        Thresholds from medians, which busy channels need, or the detector as Staba published it.
    no_notch
        Keep steady tones, such as the mains' harmonics, which are otherwise found and removed.
    keep_artefacts
        Reject only what lies beside a gap in the signal.
    epoch
        The seconds that share a threshold, and are in memory at once.
    states
        A table of periods to compare, such as seizures: onset, duration and perhaps trial_type.
    zone
        Contacts to compare with the rest, such as the seizure onset zone.
    min_events
        The fewest HFOs in a group that gets a dimension and comparisons.
    random_state
        The seed of the samples of events.
    """
    iso.io.check_output(output, overwrite)
    if states and states.resolve() == (output / "events.tsv").resolve():
        raise ValueError(f"The results would replace {states}. Choose another folder.")
    eeg = iso.applications.eeg
    periods = eeg.read_states(states) if states else None
    opened = eeg.read_recording(recording, channels=split(channels), exclude=split(exclude))
    with iso.core.working(n_jobs, False if quiet else None):
        study = iso.pipeline.OscillationStudy.of(
            opened,
            states=periods,
            zone=split(zone),
            min_events=min_events,
            random_state=iso.core.as_seed(random_state),
            montage=montage,
            band=band,
            threshold=threshold,
            method=method,
            notch=not no_notch,
            reject=not keep_artefacts,
            epoch=epoch,
        )
        paths = study.write(output, overwrite)
    if not quiet:
        show(study.summary(), paths)
