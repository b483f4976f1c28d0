"""Flow and mass cytometry files, FCS 2.0 to 3.1."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import flowio
import numpy as np
import pandas as pd

from isotherm import counts
from isotherm.io._reading import Hints, Refusal, check_claim, narrow, note

if TYPE_CHECKING:
    from anndata import AnnData

_SPILLOVER = ("spillover", "spill")


def open_fcs(path: Path) -> flowio.FlowData:
    """The file's keywords and channels, with its stored numbers as `events`, a row each."""
    with path.open("rb") as stream:
        if stream.read(3) != b"FCS":
            raise ValueError("it does not start with 'FCS'")
        try:
            # Writers often leave out the offsets in the text, or miss the end by one.
            file = flowio.FlowData(stream, only_text=True, use_header_offsets=True)
        except flowio.exceptions.MultipleDataSetsError:
            raise Refusal("it holds several data sets. Export each as a file of its own.") from None
        except KeyError as error:
            raise Refusal(f"it lacks the keyword ${error.args[0].upper()}.") from None
    file.events = _events(path, file)
    return file


def read_fcs(path: Path, hints: Hints) -> AnnData:
    """Events by channels, on the linear scale. Compensated values go to a layer."""
    file = open_fcs(path)
    X = file.as_array()
    ranges = [
        channel["pne"][1] * 10 ** channel["pne"][0] if channel["pne"][0] else channel["pnr"]
        for _, channel in sorted(file.channels.items())
    ]
    var = counts.describe_channels(file.pnn_labels, file.pns_labels, ranges)
    from anndata import AnnData  # slow to import, and correcting drift does without it

    adata = AnnData(narrow(X), obs=pd.DataFrame(index=np.arange(len(X)).astype(str)), var=var)
    adata.uns["fcs"] = pd.DataFrame({"keyword": list(file.text), "value": list(file.text.values())})
    if listing := next(filter(None, (file.text.get(key, "").strip() for key in _SPILLOVER)), ""):
        _compensate(adata, X, listing)
    elif file.text.get("comp", "").strip():
        note(adata, "The $COMP matrix names no channels, and is not applied.")
    return adata


def copy_fcs(source: Path, file: flowio.FlowData, events: np.ndarray, target: Path) -> None:
    """Copy a file of floats, with these events in place of its own, which are no fewer.

    flowio's writer respells keywords, narrows doubles and drops the instrument's own segments.
    """
    start, n_bytes = _data_start(file), file.events.nbytes
    events = np.ascontiguousarray(events, file.events.dtype)
    with source.open("rb") as old, target.open("wb") as new:
        head = old.read(start)
        old.seek(start + n_bytes)
        tail = old.read()
        if len(events) < file.event_count:
            head = _recounted(head, file, len(events), start + events.nbytes - 1)
        if file.header["analysis_start"] <= 0 and re.fullmatch(rb"\d{8}", tail):
            tail = b"0" * 8  # stands for no checksum
        # Blanks keep later segments at their offsets.
        new.writelines([head, events.data, b" " * (n_bytes - events.nbytes), tail])


def _recounted(head: bytes, file: flowio.FlowData, n_events: int, stop: int) -> bytes:
    """The header and keywords for fewer events. Leading zeros keep every offset as it is."""
    delimiter = re.escape(bytes([head[file.header["text_start"]]]))
    for keyword, number in ((b"TOT", n_events), (b"ENDDATA", stop)):
        pattern = rb"%s\$%s%s( *\d+)" % (delimiter, keyword, delimiter)
        if found := re.search(pattern, head, re.IGNORECASE):
            head = head[: found.start(1)] + b"%0*d" % (len(found[1]), number) + head[found.end(1) :]
    return head[:34] + b"%8d" % (stop if file.header["data_stop"] else 0) + head[42:]


def _data_start(file: flowio.FlowData) -> int:
    return file.header["data_start"] or int(file.text["begindata"])


def _events(path: Path, file: flowio.FlowData) -> np.ndarray:
    """The stored numbers. flowio's own decoder lacks 24-bit integers, and trusts the offsets."""
    text, n_events, kind = file.text, file.event_count, file.data_type.strip().upper()
    order = {"1234": "<", "12": "<", "4321": ">", "21": ">"}.get(
        text["byteord"].replace(",", "").strip()
    )
    if kind not in "IFD" or text.get("mode", "L").strip().upper() != "L" or order is None:
        raise Refusal(
            "it holds histograms, ASCII numbers or mixed byte orders. Export it as FCS 3."
        )
    if file.channel_count != len(file.channels):
        raise Refusal(f"its header claims {file.channel_count:,} channels, but names other ones.")
    bits = [int(text[f"p{j}b"]) for j in sorted(file.channels)]
    if any(size % 8 or not 0 < size <= 64 for size in bits):
        raise Refusal("its numbers do not fill whole bytes. Export it as FCS 3.")
    start = _data_start(file)
    row_bytes, held = sum(bits) // 8, path.stat().st_size - start
    if file.header["data_stop"]:
        held = min(held, file.header["data_stop"] - start + 2)
    if not 0 <= n_events * row_bytes <= held:
        raise Refusal(f"its header claims {n_events:,} events, but it holds {held // row_bytes:,}.")
    check_claim((n_events,), 24 * n_events * len(bits))
    raw = np.fromfile(path, np.uint8, n_events * row_bytes, offset=start).reshape(-1, row_bytes)
    n_spare = (held - raw.size) // row_bytes if file.header["data_stop"] else 0
    if np.fromfile(path, np.uint8, max(0, n_spare) * row_bytes, offset=start + raw.size).any():
        raise Refusal(f"its header claims {n_events:,} events, but it holds {n_spare:,} more.")
    if kind != "I":
        return raw.view(f"{order}f{4 if kind == 'F' else 8}")
    events = np.empty((n_events, len(bits)), np.uint64)
    for j, field in enumerate(np.split(raw, np.cumsum(bits)[:-1] // 8, axis=1)):
        places = np.uint64(256) ** np.arange(field.shape[1], dtype=np.uint64)
        # Bits above the channel's range are flags.
        used = min(64, (int(np.ceil(file.channels[j + 1]["pnr"])) - 1).bit_length()) or 64
        events[:, j] = (field @ (places if order == "<" else places[::-1])) & np.uint64(2**used - 1)
    return events


def _compensate(adata: AnnData, X: np.ndarray, listing: str) -> None:
    """The keyword lists a count, that many channels, and their spillover matrix by rows."""
    n, *fields = (field.strip() for field in listing.split(","))
    names, channels = fields[: int(n)], pd.Index(adata.var["channel"])
    if len(fields) != int(n) * (int(n) + 1):
        raise Refusal(f"its spillover matrix for {n} channels has {len(fields):,} entries.")
    if all(name.isdigit() and name not in channels for name in names):
        names = [channels[int(name) - 1] for name in names]
    # Exports that are already compensated keep the matrix, but rename its channels.
    if not names or not set(names) <= set(channels):
        note(
            adata, "The spillover matrix names other channels than the file's, and is not applied."
        )
        return
    spillover = np.array(fields[int(n) :], float).reshape(len(names), -1)
    if np.linalg.matrix_rank(spillover) < len(names):
        raise Refusal("its spillover matrix cannot be inverted.")
    columns, compensated = [channels.tolist().index(name) for name in names], X.astype(np.float32)
    compensated[:, columns] = X[:, columns] @ np.linalg.inv(spillover)
    adata.layers[counts.COMPENSATED] = compensated
