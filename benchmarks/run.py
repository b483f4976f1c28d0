"""Time isotherm beside its peers, each run in a fresh process, and print a Markdown table."""

import argparse
import re
import shutil
import subprocess
import sys
import time
import venv
from pathlib import Path

import numpy as np
from cases import cases
from scipy import sparse

HERE = Path(__file__).parent
WORK = HERE / ".work"
ENOUGH_SECONDS = 30
MAX_RUNS = 3
START_UP = {
    "import isotherm": ("-c", "import isotherm"),
    "isotherm --help": ("-m", "isotherm", "--help"),
}


def peer_python(contender):
    """The interpreter of an environment that holds the peer, installed on first use."""
    name = "milo" if contender.startswith("milo") else "maps"
    home, wanted = WORK / name, HERE / "peers" / f"{name}.txt"
    python, installed = home / "bin" / "python", home / wanted.name
    if not installed.exists() or installed.read_text() != wanted.read_text():
        venv.create(home, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", wanted], check=True)
        shutil.copy(wanted, installed)
    return python


def store(data, folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for name, values in data.items():
        if sparse.issparse(values):
            sparse.save_npz(folder / name, values, compressed=False)
        else:
            np.save(folder / name, values)


def run_once(contender, folder):
    python = sys.executable if contender.startswith("isotherm") else peer_python(contender)
    result = WORK / "result.npz"
    command = [python, HERE / "measure.py", contender, folder, result]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        sys.exit(f"{contender} failed:\n{done.stderr}")
    with np.load(result) as saved:
        return dict(saved)


def measure(contender, folder):
    """The fastest of a few runs, which also leaves out any filling of disk caches."""
    runs = [run_once(contender, folder)]
    while len(runs) < MAX_RUNS and sum(run["seconds"] for run in runs) < ENOUGH_SECONDS:
        runs.append(run_once(contender, folder))
    return min(runs, key=lambda run: run["seconds"])


def rows(case, data, folder, with_peers):
    ours = None
    for contender in case.contenders if with_peers else case.contenders[:1]:
        run = measure(contender, folder)
        ratio = "" if ours is None else f"**{run['seconds'] / ours['seconds']:.1f}x**"
        yield (
            f"{case.job}, {case.input_name}" if ours is None else "",
            "isotherm" if ours is None else contender.replace("_", "-"),
            f"{run['seconds']:.2f}",
            ratio,
            f"{run['extra_bytes'] / 1e6:,.0f}",
            case.score(run["output"], data),
        )
        ours = ours or run


def start_up_seconds(*arguments):
    def once():
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        return time.perf_counter() - start

    return min(once() for _ in range(MAX_RUNS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern that picks cases by name")
    parser.add_argument("--data", type=Path, help="a folder with the published data sets")
    parser.add_argument("--no-peers", action="store_true", help="time isotherm alone")
    options = parser.parse_args()
    print("| Case | Tool | Seconds | isotherm is faster by | Peak MB | Quality |")
    print("| --- | --- | ---: | ---: | ---: | --- |")
    folder, stored = WORK / "input", None
    for case in cases(options.data):
        if not re.search(options.only, f"{case.job}, {case.input_name}"):
            continue
        if stored != case.input_name:
            data, stored = case.make_input(), case.input_name
            store(data, folder)
        for row in rows(case, data, folder, not options.no_peers):
            print("|", " | ".join(row), "|", flush=True)
    for name, arguments in START_UP.items():
        if re.search(options.only, name):
            print(f"| `{name}` | isotherm | {start_up_seconds(*arguments):.2f} | | | |")


if __name__ == "__main__":
    main()
