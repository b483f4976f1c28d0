"""Run one contender in this fresh process: measure.py CONTENDER INPUT_FOLDER RESULT.npz."""

import re
import sys
import time
from pathlib import Path

import contenders
import numpy as np
from scipy import sparse


def resident_bytes(field):
    """Linux's count of the memory held now (VmRSS), or at the peak (VmHWM)."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def main(contender, folder, result):
    data = {
        file.stem: sparse.load_npz(file) if file.suffix == ".npz" else np.load(file)
        for file in Path(folder).glob("*.np[yz]")
    }
    call = getattr(contenders, contender)(data)
    Path("/proc/self/clear_refs").write_text("5")  # restarts the peak from here
    before, start = resident_bytes("VmRSS"), time.perf_counter()
    output = call()
    seconds, peak = time.perf_counter() - start, resident_bytes("VmHWM")
    output = np.asarray(output)
    np.savez(result, output=output, seconds=seconds, extra_bytes=peak - before - output.nbytes)


if __name__ == "__main__":
    main(*sys.argv[1:])
