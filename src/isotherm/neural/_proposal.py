"""The calculator's answer: as tables, in words and as JSON."""

import json
from dataclasses import dataclass
from typing import Any

import pandas as pd

from isotherm.neural._design_settings import Settings, Widths


@dataclass(frozen=True, eq=False, repr=False)
class NetworkDesign:
    """A network for each depth, their bounds, and the one that is proposed.

    Attributes
    ----------
    n_layers
        The proposal's depth. It is the shallowest network that meets the target or, if none does,
        the one with the lowest score.
    n_steps, target
        The steps of training, and the score to meet: the tolerance, lowered for any confidence.
    networks
        A row a depth: hidden `widths`, `n_parameters`, `score`, `limiting_layer`, whether it
        `meets` the target, and the `steps_needed` and `samples_needed` for that. Given widths and a
        reference, also the `dropout_needed`, which is NaN if no rate is enough.
    layers
        A row for each layer of each depth: `inputs`, `outputs`, `gap` (D), `smoothness` (Λ),
        `variance` (σ²), `learning_rate` and `bound`.
    pretraining
        The last five for each hidden layer's autoencoder, with its `unlabeled_needed`; or None.
    layer_curves
        Each layer's bound, with a row for each number of steps.
    settings
        The arguments that give this result, apart from the data.
    """

    n_layers: int
    n_steps: int
    target: float
    networks: pd.DataFrame
    layers: pd.DataFrame
    pretraining: pd.DataFrame | None
    layer_curves: pd.DataFrame
    settings: Settings

    @property
    def widths(self) -> Widths:
        """The proposal's hidden widths."""
        return self.networks["widths"][self.n_layers]

    @property
    def score(self) -> float:
        """The largest bound among the proposal's layers."""
        return float(self.networks["score"][self.n_layers])

    @property
    def meets(self) -> bool:
        """Whether that score is within the target."""
        return bool(self.networks["meets"][self.n_layers])

    @property
    def curve(self) -> pd.DataFrame:
        """The score, with a row for each number of steps and a column a depth."""
        return self.layer_curves.T.groupby("n_layers").max().T

    @property
    def architecture(self) -> str:
        """The proposal's sizes, from input to output."""
        sizes = self.settings.n_inputs, *self.widths, self.settings.n_outputs
        return " → ".join(map(str, sizes))

    def sentences(self) -> list[str]:
        """The answer in words, the verdict first."""
        own, settings = self.networks.loc[self.n_layers].map(_shown), self.settings
        verdict = "meets" if self.meets else "misses"
        lines = [
            f"{self.architecture} {verdict} the target of {_shown(self.target)}, with a score of "
            f"{own['score']} after {self.n_steps:,} steps."
        ]
        is_searched = settings.widths is None and self.n_layers > 1
        if not (is_searched and self.meets):
            lines.append(
                f"It needs {own['steps_needed']} steps: {own['samples_needed']} samples "
                f"for {settings.epochs:,} epoch{'s' * (settings.epochs > 1)}."
            )
        if is_searched and self.meets:
            lines.append("It is the widest of that depth within the target and the limits.")
        elif is_searched:
            lines.append("No network within the limits on width does better.")
        if settings.confidence is not None:
            runs = "a run" if settings.n_runs == 1 else f"one of {settings.n_runs:,} runs"
            lines.append(
                f"The target is set so that {runs} is within the tolerance "
                f"with probability {settings.confidence}."
            )
        rigor = "rigorous for one layer" if self.n_layers == 1 else "a heuristic for deep networks"
        return [*lines, f"The score bounds the mean squared gradient, and is {rigor}."]

    def tables(self) -> dict[str, pd.DataFrame]:
        """The networks, and the proposal's layers, as text under their titles."""
        name, depth = self.architecture, self.n_layers
        tables = {"Networks": self.networks, f"Layers of {name}": self.layers.xs(depth)}
        if self.pretraining is not None and depth > 1:
            tables[f"Pre-training of {name}"] = self.pretraining.xs(depth)
        return {title: table.reset_index().map(_shown) for title, table in tables.items()}

    def to_json(self) -> str:
        """The proposal, the settings, and every table as a list of rows."""
        tables = {
            "networks": self.networks,
            "layers": self.layers,
            "pretraining": self.pretraining,
            "curve": self.curve.unstack().to_frame("score"),
        }
        names = "widths", "score", "meets", "target", "n_steps"
        content = {name: getattr(self, name) for name in names} | {"settings": vars(self.settings)}
        return json.dumps(content | {name: _rows(own) for name, own in tables.items()}, indent=2)

    def __repr__(self) -> str:
        tables = (f"{title}\n{own.to_string(index=False)}" for title, own in self.tables().items())
        return "\n\n".join(["\n".join(self.sentences()), *tables])


def _rows(table: pd.DataFrame | None) -> list[Any] | None:
    """JSON has no NaN."""
    if table is None:
        return None
    return table.astype(object).where(table.notna(), None).reset_index().to_dict("records")


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(str, value)) or "none"
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if pd.isna(value):
        return "none"
    return f"{value:,.0f}" if 1000 <= value < 1e12 else f"{value:.4g}"
