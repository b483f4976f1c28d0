"""BIDS tables: channels and states in, events out."""

import json
import re
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from isotherm import __version__
from isotherm.applications.eeg._artefacts import REASONS
from isotherm.applications.eeg._channels import locate
from isotherm.applications.eeg._features import FEATURES
from isotherm.core import examples
from isotherm.io import output_file, read_labels

if TYPE_CHECKING:
    from isotherm.applications.eeg._detect import Detections

_STATE_TITLES = ["trial_type", "state", "label", "type", "event", "description"]
_COLUMNS: dict[str, Any] = {
    "onset": {"Description": "Time from the first stored sample", "Units": "s"},
    "trial_type": {
        "Description": "The kind of event",
        "Levels": {
            "ripple": "An oscillation whose spectrum peaks below 250 Hz",
            "fast_ripple": "An oscillation whose spectrum peaks at 250 Hz or above",
            "artefact": "A detection that was rejected",
        },
    },
    "channel": {"Description": "The channel of the montage that shows the event"},
    "sample": {"Description": "The event's first sample, counted from 0"},
    "n_samples": {"Description": "The event's length in samples"},
    "artefact": {"Description": "Why the event was rejected", "Levels": REASONS},
    "peak_rms": {"Description": "The greatest RMS of the filtered signal", "Units": "uV"},
    "threshold": {"Description": "The RMS that the event had to pass", "Units": "uV"},
    "state": {"Description": "The state in which the event began"},
} | {name: {"Description": text, "Units": unit} for name, (text, unit) in FEATURES.items()}


def channels_beside(path: Path, names: list[str]) -> pd.DataFrame:
    """Each channel's `type` and `status` by the recording's channels.tsv, and else blank."""
    found = pd.DataFrame("", range(len(names)), ["type", "status"])
    file = path.with_name(re.sub(r"_i?eeg$", "", path.stem) + "_channels.tsv")
    if not file.exists():
        return found
    table = _read(file, ["name"]).reindex(columns=["name", *found.columns])
    if table["name"].isna().any():
        raise ValueError(f"{file}: some channels have no name.")
    for column in found:
        table[column] = table[column].astype("string").fillna("").str.lower()
    if len(odd := table["status"][~table["status"].isin(["good", "bad", ""])]):
        raise ValueError(
            f"{file}: a status must be good, bad or n/a, not {examples(odd.unique())}."
        )
    table = table[~table["name"].str.fullmatch("[EB]DF Annotations")]
    places = locate(table["name"].tolist(), names, f"{path.name}, though {file.name} lists it")
    if (is_repeat := pd.Index(places).duplicated()).any():
        raise ValueError(f"{file} lists {examples(table['name'][is_repeat])} more than once.")
    found.iloc[places] = table[found.columns].to_numpy()
    return found


def read_states(path: str | PathLike[str]) -> pd.DataFrame:
    """Read periods such as seizures: `onset` and `duration` in seconds, and `trial_type`.

    That last column may have a title such as "state" or "label". Without it, all are "ictal".
    """
    table = _read(Path(path), ["onset", "duration"])
    states = table[["onset", "duration"]].apply(pd.to_numeric, errors="coerce").astype(float)
    for column, is_valid in (
        ("onset", np.isfinite(states["onset"])),
        ("duration", states["duration"].between(0, np.inf)),
    ):
        if not is_valid.all():
            odd = examples(table[column][~is_valid].fillna("n/a"))
            raise ValueError(f"{path}: each {column} must be a number of seconds, not {odd}.")
    if not (titles := [title for title in _STATE_TITLES if title in table]):
        return states.assign(trial_type="ictal")
    if (labels := table[titles[0]]).isna().any():
        raise ValueError(f"{path}: some periods have no {titles[0]}.")
    labels = labels.astype(str)
    return states.assign(trial_type=labels.groupby(labels.str.casefold()).transform("first"))


def write_events(found: Detections, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write the events with their features as a BIDS table, and its JSON sidecar beside it."""
    path, events = Path(path), found.events
    if path.suffix != ".tsv":
        raise ValueError(f"The name of a BIDS table ends in .tsv, and {path.name} does not.")
    sidecar = {name: _COLUMNS[name] for name in events if name in _COLUMNS}
    sidecar["Detector"] = {"Name": "isotherm", "Version": __version__, **found.settings}
    # Six digits are plenty for features, but would not place an event in a long recording.
    text = {name: events[name].map("{:.6f}".format) for name in ("onset", "duration")}
    for name in {"channel", "state"} & set(events):  # or a spreadsheet would run it as a formula
        text[name] = events[name].astype(str).str.replace(r"^([=+\-@])", r"'\1", regex=True)
    with (
        output_file(path, overwrite) as table,
        output_file(path.with_suffix(".json"), overwrite) as description,
    ):
        events.assign(**text).to_csv(
            table, sep="\t", na_rep="n/a", float_format="%.6g", index=False, lineterminator="\n"
        )
        description.write_text(json.dumps(sidecar, indent=2) + "\n", encoding="utf-8")


def _read(path: Path, required: list[str]) -> pd.DataFrame:
    table = read_labels(path).rename(columns=lambda name: re.sub(r"[ -]", "_", name.lower()))
    if missing := [name for name in required if name not in table]:
        raise ValueError(f"{path} has no column {examples(missing)}, only {examples(table, 10)}.")
    return table
