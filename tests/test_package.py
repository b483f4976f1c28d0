import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from samples import published

import isotherm as iso

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def in_new_process(code, **environment):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_import_and_help_load_nothing_heavy():
    code = "import sys, isotherm.cli as c; c.main(['run', '--help']); print(*sys.modules)"
    printed = in_new_process(code).split()
    assert "--condition" in printed
    assert not {"numpy", "pandas", "numba", "sklearn", "matplotlib"} & set(printed)


def test_pytorch_loads_only_on_use_and_its_absence_is_named():
    saved = ROOT / "tests/saved/format-1/GRAE.isotherm"
    code = f"""
import sys, isotherm as iso
iso.tl.saucie, iso.pl.training, iso.neural.design_network(20, 2, 500)
assert "torch" not in sys.modules
sys.modules["torch"] = None
for use in (lambda: iso.neural.SAUCIE, lambda: iso.load({str(saved)!r})):
    try:
        use()
    except ImportError as error:
        print(error)
"""
    assert in_new_process(code).count("pip install 'isotherm[neural]'") == 2


def test_a_second_process_compiles_nothing():
    code = (
        "import isotherm as iso; "
        "iso.pipeline.run(iso.datasets.experiment(2200, 150), condition='condition')"
    )
    in_new_process(code)
    log = in_new_process(code, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in log
    assert "data saved" not in log


def test_every_public_name_loads():
    assert all(getattr(iso, name).__doc__ for name in iso.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_examples_run_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    text = page.read_text()
    if page.name in ("neural.md", "satellite.md"):
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    if '"paul2015.h5ad"' in text:
        (tmp_path / "paul2015.h5ad").symlink_to(published("trajectory/paul2015.h5ad"))
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", text)), {})
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
