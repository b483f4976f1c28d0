"""Earlier results stay whole, whatever stops a run."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

import isotherm as iso

EARLIER = {"a": b"old", "b": b"old", "stale": b"old", "notes": b"mine"}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.mark.parametrize("n_moves", range(5))
def test_an_interruption_between_any_two_moves_is_undone(tmp_path, monkeypatch, n_moves):
    for name, content in EARLIER.items():
        (tmp_path / name).write_bytes(content)
    done, replace = [], Path.replace

    def interrupted(source, target):
        done.append(replace(source, target))
        if len(done) == n_moves + 1:
            raise KeyboardInterrupt

    def write():
        with iso.io.output_folder(tmp_path, True, ["stale"]) as staged:
            for name in "ab":
                (staged / name).write_bytes(b"new")

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write()
    assert contents(tmp_path) == EARLIER
    write()
    assert contents(tmp_path) == {"a": b"new", "b": b"new", "notes": b"mine"}


STOPS = {
    "full disk": ("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200_000,) * 2)", 1),
    "kill": ("report.write = lambda *_: signal.raise_signal(signal.SIGKILL)", -9),
    "kill inside a finaliser": (
        "import time, weakref; report.write = lambda *_: "
        "(weakref.finalize(set(), signal.raise_signal, signal.SIGTERM), time.sleep(0.2))",
        130,
    ),
    "polite kill": ("report.write = lambda *_: signal.raise_signal(signal.SIGTERM)", 130),
}


@pytest.fixture(scope="module")
def earlier(tmp_path_factory, _experiment):
    folder = tmp_path_factory.mktemp("study")
    for name in ("input", "out"):
        iso.pipeline.write(iso.pipeline.run(_experiment), folder / name)
    return folder


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX")
@pytest.mark.parametrize(("stop", "status"), STOPS.values(), ids=STOPS)
def test_a_real_process_that_is_stopped_while_writing(earlier, stop, status):
    before, entries = contents(earlier / "out"), set((earlier / "out").iterdir())
    code = f"import signal; from isotherm import cli, report; {stop}; exit(cli.main())"
    arguments = "run", "input/result.h5ad", "-o", "out", "--overwrite", "--t", "3"
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], cwd=earlier, capture_output=True, text=True
    )
    assert done.returncode == status
    assert contents(earlier / "out") == before
    if status > 0:
        assert done.stderr.count("\n") == 1, done.stderr
        assert set((earlier / "out").iterdir()) == entries
