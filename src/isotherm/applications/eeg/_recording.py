"""Recordings that are read a stretch at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from isotherm.applications.eeg._bids import channels_beside
from isotherm.applications.eeg._channels import derivations, is_other_signal, locate
from isotherm.applications.eeg._spans import NOWHERE
from isotherm.core import blocks, check_memory, check_number, each, examples, extra
from isotherm.io import Refusal, existing, reading

_INTRACRANIAL = ["seeg", "ecog", "dbs"]
_VALUES_AT_ONCE = 2**19
_USEFUL_RATE = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    """Channels at one sampling rate; see `read_recording`, `from_array` and `from_mne`.

    Attributes
    ----------
    read
        Takes a start and a stop, and gives those samples of each channel. Files give microvolts.
    types
        Each channel's kind of electrode. A common average spans one kind.
    bad_spans
        The starts and stops of stretches that are marked bad, and of joins.
    notes
        What the reader decided.
    """

    read: Callable[[int, int], np.ndarray]
    sampling_rate: float
    n_samples: int
    names: list[str]
    types: list[str]
    bad_spans: np.ndarray = field(default_factory=NOWHERE.copy)
    notes: tuple[str, ...] = ()

    @property
    def duration(self) -> float:
        """In seconds."""
        return self.n_samples / self.sampling_rate

    def __repr__(self) -> str:
        size = f"{len(self.names):,} channels, {self.duration:,.6g} s"
        return f"Recording({size} at {self.sampling_rate:g} Hz)"

    def touching(self, names: Sequence[str], montage: str = "recorded") -> list[str]:
        """The montage's channels that have one of these names, or use one of these contacts."""
        channels = derivations(montage, self.names, self.types)
        known = list(dict.fromkeys([*self.names, *(own.name for own in channels)]))
        places = set(locate(names, known, "those that are searched"))
        return [own.name for own in channels if places & {*own.contacts, known.index(own.name)}]

    @classmethod
    def from_array(
        cls, signals: Any, sampling_rate: float, names: Sequence[str] | None = None
    ) -> Recording:
        """Wrap an array of channels by samples, which may be mapped from disk."""
        check_number("sampling_rate", sampling_rate, exclusive=True)
        signals = np.atleast_2d(signals)
        if signals.ndim != 2 or signals.dtype.kind not in "iuf" or not signals.size:
            raise ValueError(
                "signals must be real numbers, channels by samples, not "
                f"{signals.dtype} of shape {signals.shape}."
            )
        n, n_samples = signals.shape
        if n > n_samples:
            raise ValueError(f"signals has {n:,} channels of {n_samples:,} samples. Transpose it.")
        names = list(map(str, range(n) if names is None else names))
        if len(set(names)) != n or len(names) != n:
            raise ValueError(f"names must hold {n:,} different names, not {examples(names)}.")
        return cls(
            lambda start, stop: signals[:, start:stop], sampling_rate, n_samples, names, [""] * n
        )

    @classmethod
    def from_mne(cls, raw: Any, channels: Sequence[str] | None = None) -> Recording:
        """Wrap these channels of an `mne.io.Raw`, by default its good EEG of any kind."""
        kinds = raw.get_channel_types()
        picks = (
            [
                i
                for i, name in enumerate(raw.ch_names)
                if kinds[i] in [*_INTRACRANIAL, "eeg"] and name not in raw.info["bads"]
            ]
            if channels is None
            else locate(channels, raw.ch_names, "the recording")
        )
        if not picks:
            raise ValueError("The recording has no good EEG channel.")

        def read(start: int, stop: int) -> np.ndarray:
            size = 4 * len(picks) * (stop - start)
            check_memory(size, "One epoch", "Choose a shorter epoch, or fewer channels.")
            signals = np.empty((len(picks), stop - start), np.float32)

            def fill(part: slice) -> None:
                volts = raw.get_data(picks, start + part.start, start + part.stop)
                np.multiply(volts, 1e6, out=signals[:, part])

            each(fill, blocks(stop - start, max(2**14, _VALUES_AT_ONCE // len(raw.ch_names))))
            return signals

        rate, marks = float(raw.info["sfreq"]), raw.annotations
        starts = (marks.onset - raw.first_time) * rate
        spans = np.column_stack([starts, starts + marks.duration * rate]).round().astype(np.int64)
        words = [text.lower().removeprefix("comment/") for text in marks.description]
        is_bad = np.array([text.startswith(("bad", "edge", "new segment")) for text in words], bool)
        names, types = [raw.ch_names[i] for i in picks], [kinds[i] for i in picks]
        return cls(read, rate, int(raw.n_times), names, types, spans[is_bad])


def read_recording(
    path: str | PathLike[str], *, channels: Sequence[str] = (), exclude: Sequence[str] = ()
) -> Recording:
    """Open an EDF, BDF or BrainVision (.vhdr) file, and leave its samples on disk.

    A BIDS channels.tsv beside it tells which channels are bad, and which are intracranial. Without
    one, names tell which are no EEG. Nothing is resampled: if rates differ, the commonest from
    1 kHz up is used, and the other channels are left out.

    Parameters
    ----------
    channels
        Use just these, whatever their type and status.
    exclude
        Leave these out too.
    """
    path = existing(path)
    raw, rates, notes = _open(path)
    names = list(raw.ch_names)
    table = channels_beside(path, names)
    unused = _why_unused(table, names)
    if channels:
        unused[:] = "not chosen"
        unused[locate(channels, names, path.name)] = ""
    unused[locate(exclude, names, path.name)] = "excluded"
    if (unused != "").all():
        raise ValueError(f"{path} has no channel left: all are {' or '.join(unused.unique())}.")
    offered = pd.Series(rates)[unused == ""]
    if channels and offered.nunique() > 1:
        listed = ", ".join(
            f"{names[i]} at {own:g} Hz" for i, own in offered.drop_duplicates().items()
        )
        raise ValueError(f"The chosen channels of {path} differ in sampling rate: {listed}.")
    rate = offered[offered >= min(_USEFUL_RATE, offered.max())].mode().max()
    unused[offered.index[offered != rate]] = f"not sampled at {rate:g} Hz"
    for reason in unused[~unused.isin(["", "not chosen"])].unique():
        left_out = examples(np.array(names)[unused == reason], 12)
        notes.append(f"Left out as {reason}: {left_out}.")
    used = np.array(names)[unused == ""].tolist()
    if rate < rates.max():  # mne would bring them up to the fastest, with ringing at every seam
        raw = _open(path, include=used)[0]
    if (cutoff := raw.info["lowpass"]) < min(500, 0.4 * rate):
        notes.append(f"By its header, the recording was low-pass filtered at {cutoff:g} Hz.")
    types = table["type"][unused == ""].tolist()
    return replace(Recording.from_mne(raw, used), types=types, notes=tuple(notes))


def _why_unused(table: pd.DataFrame, names: list[str]) -> pd.Series:
    kinds, unused = table["type"], pd.Series("", table.index)
    if kinds.isin(_INTRACRANIAL).any():
        unused[~kinds.isin([*_INTRACRANIAL, ""])] = "not intracranial"
    else:
        unused[~kinds.isin(["eeg", ""])] = "not EEG"
    unused[kinds.isin(["eeg", ""]) & np.array(list(map(is_other_signal, names)))] = "not EEG"
    unused[table["status"] == "bad"] = "marked bad"
    return unused


def _open(path: Path, **options: Any) -> tuple[Any, np.ndarray, list[str]]:
    """The file as mne sees it, each channel's own rate, and notes."""
    mne, ending = extra("mne", "eeg"), path.suffix.lower()
    with reading(path, "a BrainVision header" if ending == ".vhdr" else "an EDF file"):
        if ending == ".vhdr":
            try:
                raw = mne.io.read_raw_brainvision(path, verbose="error")
            except FileNotFoundError as error:
                raise Refusal(f"a file that it names is missing: {error.filename}") from None
            return raw, np.full(len(raw.ch_names), raw.info["sfreq"]), []
        if ending not in (".edf", ".bdf"):
            raise Refusal("give an .edf or .bdf file, or the .vhdr of a BrainVision recording.")
        rates, duration, has_pauses = _edf_header(path)
        raw = (mne.io.read_raw_edf if ending == ".edf" else mne.io.read_raw_bdf)(
            path, encoding="latin1", exclude_after_unique=True, verbose="error", **options
        )
    notes = []
    if (stored := raw.n_times / raw.info["sfreq"]) < duration * (1 - 1e-9):
        notes.append(f"The file is cut short: it holds {stored:g} s of {duration:g} s.")
    if has_pauses:
        notes.append("The file may have pauses (EDF+D). Times count its stored samples only.")
    return raw, rates, notes


def _edf_header(path: Path) -> tuple[np.ndarray, float, bool]:
    """What mne does not tell: each signal's rate, the stated duration, and if it may pause."""
    with path.open("rb") as file:
        head = file.read(256).replace(b"\0", b" ")
        n = int(head[252:256])
        fields = file.read(256 * n).replace(b"\0", b" ")
    labels = np.strings.strip(np.frombuffer(fields, "S16", n))
    is_signal = ~np.isin(labels, [b"EDF Annotations", b"BDF Annotations"])
    if not is_signal.any():
        raise Refusal("it holds annotations, but no signals.")
    seconds, counts = float(head[244:252]), np.frombuffer(fields, "S8", n, 216 * n).astype(int)
    return counts[is_signal] / seconds, int(head[236:244]) * seconds, head[195:197] == b"+D"
