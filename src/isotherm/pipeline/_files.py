"""Writing a command's files, all or none."""

import warnings
from collections.abc import Callable, Collection
from pathlib import Path

from matplotlib.figure import Figure

from isotherm.core import progress, working
from isotherm.io import output_folder

type Writer = Callable[[Path], object]


def write_files(
    writers: dict[str, Writer],
    folder: Path,
    overwrite: bool,
    verbose: bool | int | None = None,
    owned: Collection[str] = (),
) -> list[Path]:
    """Write all the files or none. Earlier ones that are `owned` go too."""
    with working(verbose=verbose), output_folder(folder, overwrite, owned) as staged:
        for name, writer in progress(writers.items(), "Writing"):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")  # the boxes show it
                writer(staged / name)
    return [folder / name for name in sorted(writers)]


def write_figure(draw: Callable[[], Figure], path: Path) -> None:
    """Draw and save."""
    draw().savefig(path, dpi=130)


def write_summary(text: str, path: Path) -> None:
    """Write a result's words."""
    path.write_text(text.rstrip("\n") + "\n", encoding="utf-8")
