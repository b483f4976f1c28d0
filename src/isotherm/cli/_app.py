"""What all commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

import isotherm as iso

app = App(
    name="isotherm",
    help="Find structure in single cells and other noisy measurements.",
    version=iso.__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
Jobs = Annotated[int | None, Parameter(help="The number of threads. By default all cores.")]
Overwrite = Annotated[bool, Parameter(help="Replace earlier results in that folder.")]
Quiet = Annotated[bool, Parameter(help="Print nothing but errors.")]


def split(values: Iterable[str]) -> tuple[str, ...]:
    """Let `--genes A,B` stand for `--genes A --genes B`."""
    return tuple(item.strip() for text in values for item in text.split(",") if item)


def show(summary: str, paths: list[Path]) -> None:
    """Print a result, and where its files are."""
    print(summary)
    print(f"Wrote to {paths[0].parent}:", ", ".join(path.name for path in paths))
