"""The network design calculator as a page, served to this computer alone."""

import inspect
import threading
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, urlencode

import jinja2
import numpy as np

from isotherm import pl
from isotherm.core import as_matrix, suggest
from isotherm.neural import NetworkDesign, design_network
from isotherm.report._charts import _image

Fields = dict[str, str]

_HOST = "127.0.0.1"
_DEFAULTS = {
    name: "" if argument.default in (None, argument.empty) else str(argument.default)
    for name, argument in inspect.signature(design_network).parameters.items()
    if name != "X"
}
_EXAMPLE = {"n_inputs": 784, "n_outputs": 10, "n_samples": 60000}
_LISTS = "n_layers", "widths", "reference"


def _design(fields: Fields, X: Any) -> NetworkDesign:
    """`design_network` of arguments as they were typed. A blank one keeps its default."""
    arguments: dict[str, Any] = dict.fromkeys(_EXAMPLE, "")
    for name, text in fields.items():
        if name not in _DEFAULTS:
            raise ValueError(f"There is no setting {name!r}. {suggest(name, _DEFAULTS)}")
        if text.strip():
            items = text.replace(",", " ").split()
            arguments[name] = list(map(_number, items)) if name in _LISTS else _number(text)
    return design_network(**arguments, X=X)


def _number(text: str) -> float | str:
    """Other text is passed on, so that the function's own message names it."""
    with suppress(ValueError):
        number = float(text)
        return int(number) if number.is_integer() else number
    return text


class Calculator(ThreadingTCPServer):
    """A server of the page, whose form starts from these settings. Port 0 is any that is free."""

    # Not an HTTPServer, which would ask the network for this computer's name.
    daemon_threads = allow_reuse_address = True

    def __init__(self, port: int = 0, X: Any = None, **settings: Any) -> None:
        self.X = None if X is None else as_matrix(X)
        sizes = (
            {} if self.X is None else {"n_samples": self.X.shape[0], "n_inputs": self.X.shape[1]}
        )
        given = {name: value for name, value in settings.items() if value is not None}
        self.start = {
            name: ", ".join(map(str, np.ravel(value)))
            for name, value in (_EXAMPLE | sizes | given).items()
        }
        self.drawing = threading.Lock()  # matplotlib's style belongs to the process
        self.template = jinja2.Environment(
            loader=jinja2.PackageLoader("isotherm.report", "assets"), autoescape=True
        ).get_template("calculator.html")
        try:
            super().__init__((_HOST, port), _Handler)
        except OSError as error:
            raise OSError(f"Cannot use port {port}: {error.strerror}. Choose another.") from None
        self.url = f"http://{_HOST}:{self.server_address[1]}/"

    def page(self, fields: Fields) -> str:
        """The form, with its answer or what is wrong with it."""
        context = {"fields": _DEFAULTS | fields, "query": urlencode(fields), "X": self.X}
        try:
            design = _design(fields, self.X)
        except ValueError as error:
            return self.template.render(context, error=error)
        with self.drawing:
            chart = _image(partial(pl.convergence, design), 3)
        return self.template.render(context, design=design, chart=chart)


class _Handler(BaseHTTPRequestHandler):
    server: Calculator

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        fields = dict(parse_qsl(query, keep_blank_values=True)) or self.server.start
        # Another site could otherwise read the page, by pointing its own name here.
        if self.headers.get("Host", "").partition(":")[0] not in (_HOST, "localhost"):
            self.send_error(HTTPStatus.FORBIDDEN)
        elif path == "/":
            self._send(self.server.page(fields), "text/html")
        elif path == "/design.json":
            try:
                self._send(_design(fields, self.server.X).to_json(), "application/json")
            except ValueError as error:
                self.send_error(HTTPStatus.BAD_REQUEST, explain=str(error))
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send(self, text: str, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.end_headers()
        self.wfile.write(text.encode())

    def handle(self) -> None:
        with suppress(ConnectionError):  # the browser has moved on
            super().handle()

    def log_message(self, *_: Any) -> None:
        """The terminal keeps only the address."""
