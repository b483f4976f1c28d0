"""The command for the network design calculator."""

import threading
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, Token, validators

import isotherm as iso
from isotherm.cli._app import app, split


def _integers(_: type, tokens: Sequence[Token]) -> tuple[int, ...]:
    items = split(token.value for token in tokens)
    if not all(map(str.isdecimal, items)):
        raise ValueError("Give whole numbers joined by commas, such as 4,2.")
    return tuple(map(int, items))


Integers = Annotated[tuple[int, ...] | None, Parameter(converter=_integers)]


@app.command
def design_network(
    n_inputs: int | None = None,
    n_outputs: int | None = None,
    n_samples: int | None = None,
    *,
    n_layers: Integers = None,
    widths: Integers = None,
    epochs: int = 50,
    batch_size: int = 32,
    input_dropout: float = 0,
    dropout: float = 0,
    n_unlabeled: int = 0,
    denoising: float = 0.3,
    tol: float | None = None,
    reference: Integers = None,
    reference_samples: int | None = None,
    confidence: float | None = None,
    n_runs: int = 1,
    min_width: int | None = None,
    max_width: int = 4096,
    max_parameters: int | None = None,
    data: Path | None = None,
    json: bool = False,
    serve: bool = False,
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 0,
) -> None:
    """Propose a neural network's widths, from a bound on how its training converges.

    Parameters
    ----------
    n_inputs
        The size of the input.
    n_outputs
        The size of the output.
    n_samples
        The number of labelled rows.
    n_layers
        The layers of weights, such as 3 or 2,3. By default each of 2 to 5.
    widths
        Hidden widths to score in place of a search, such as 256,64.
    epochs
        The passes over the rows.
    batch_size
        The rows in a step.
    input_dropout
        The share of inputs that are dropped.
    dropout
        The share of hidden units that are dropped.
    n_unlabeled
        The rows for pre-training, if any.
    denoising
        The share of inputs that pre-training drops.
    tol
        The score to meet. By default 1.
    reference
        The hidden widths of a network whose score is to be met instead.
    reference_samples
        That network's labelled rows, if they differ.
    confidence
        The probability that a run is within the tolerance. By default the mean has to be.
    n_runs
        The number of runs, of which one has to be.
    min_width
        The narrowest hidden layer. By default the size of the output.
    max_width
        The widest hidden layer.
    max_parameters
        The most weights and biases.
    data
        A file with a row a sample and a column an input, scaled as for training.
    json
        Print everything as JSON.
    serve
        Open a page with a form and a plot, on this computer only.
    port
        The page's port. By default a free one.
    """
    options = {k: v for k, v in locals().items() if k not in ("data", "json", "serve", "port")}
    if not serve and None in (n_inputs, n_outputs, n_samples):
        raise ValueError(
            "Give the numbers of inputs, outputs and samples, as in "
            "`isotherm design-network 784 10 60000`, or pass --serve."
        )
    X = None if data is None else iso.read(data, genes_in="columns")
    if serve:
        _serve(port, options, X)
    else:
        design = iso.neural.design_network(**options, X=X)
        print(design.to_json() if json else design)


def _serve(port: int, options: dict[str, Any], X: Any) -> None:
    from isotherm.report import Calculator

    with Calculator(port, X, **options) as server, suppress(KeyboardInterrupt):
        print(f"The calculator is at {server.url} (Ctrl-C stops it).", flush=True)
        # A browser in a terminal would not return until it had the page.
        threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()
