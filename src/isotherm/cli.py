"""The command line. Heavy imports wait until a command runs, so that `--help` is instant."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, CycloptsError, Parameter

import isotherm as iso
from isotherm._settings import Settings

if TYPE_CHECKING:
    from anndata import AnnData

app = App(
    name="isotherm",
    help="Map, denoise and compare single cells.",
    version=iso.__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)

Output = Annotated[Path, Parameter(name=["--output", "-o"])]


@app.command
def run(
    input: Path,
    /,
    *,
    output: Output,
    settings: Annotated[Settings, Parameter(name="*")] = Settings(),  # noqa: B008
    overwrite: bool = False,
    quiet: bool = False,
) -> None:
    """Filter, map, cluster and denoise cells, and find the states that differ between conditions.

    Parameters
    ----------
    input
        An .h5ad file of raw counts, with cells in rows.
    output
        A new folder for result.h5ad, map.png and the tables.
    overwrite
        Replace earlier results in that folder.
    quiet
        Print nothing but errors.
    """
    iso.io.check_output(output, overwrite)
    if output.resolve() == input.resolve().parent and input.name == "result.h5ad":
        raise FileExistsError(
            f"The result would replace the input, {input}. Choose another folder."
        )
    options = asdict(settings)
    for name in ("genes", "covariates"):
        options[name] = [item.strip() for text in options[name] for item in text.split(",") if item]
    result = iso.pipeline.run(iso.read(input), verbose=False if quiet else None, **options)
    _deliver(result, output, overwrite, quiet)


@app.command
def demo(*, output: Output = Path("isotherm-demo"), overwrite: bool = False) -> None:
    """Analyse a simulated experiment, and score the result against the planted truth.

    Parameters
    ----------
    output
        A new folder for result.h5ad, map.png and the tables.
    overwrite
        Replace earlier results in that folder.
    """
    iso.io.check_output(output, overwrite)
    print("Simulated: cells on ten branches, one of whose tips the treatment enriches fourfold.")
    result = iso.pipeline.run(iso.datasets.experiment(), condition="condition", sample="sample")
    _deliver(result, output, overwrite, quiet=False)
    print("\nRecovery of the planted truth (1 is perfect):")
    for name, score in iso.pipeline.recovery(result).items():
        print(f"  {score:.2f}  {name}")


def _deliver(result: "AnnData", output: Path, overwrite: bool, quiet: bool) -> None:
    paths = iso.pipeline.write(result, output, overwrite=overwrite)
    if not quiet:
        print(iso.pipeline.summarize(result))
        print(f"Wrote to {output}:", ", ".join(path.name for path in paths))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. A fault in the input gives one line and a non-zero status."""
    try:
        app(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        return _fail(str(error), 2)
    except KeyError as error:
        return _fail(str(error.args[0]), 1)
    except (ValueError, OSError, MemoryError) as error:
        return _fail(str(error) or "Out of memory.", 1)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)
    return 0


def _fail(message: str, status: int) -> int:
    print("isotherm: error:", " ".join(message.split()), file=sys.stderr)
    return status
