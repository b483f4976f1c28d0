"""An intervention analysis, and its files."""

import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from isotherm import pl
from isotherm.core import examples
from isotherm.dynamics import (
    Counterfactual,
    Responders,
    TimeCourses,
    TransferFunction,
    held_out_errors,
    select_features,
    why_no_selection,
)
from isotherm.io import save, write_csv
from isotherm.pipeline._files import write_figure, write_files, write_summary

_MOST_DRAWN = 4


@dataclass(frozen=True, eq=False)
class InterventionStudy:
    """A fitted `model`; each intervention's `effects`; held-out `errors`; and the `responders`."""

    courses: TimeCourses
    model: TransferFunction
    effects: dict[Any, Counterfactual]
    errors: pd.DataFrame | None
    responders: Responders | None
    notes: list[str]

    @classmethod
    def of(
        cls, courses: TimeCourses, model: TransferFunction, q: float, horizon: int
    ) -> InterventionStudy:
        """Run each analysis that the number of subjects allows."""
        notes, responders, errors = [], None, None
        if len(lone := courses.subjects[[len(own.times) < 2 for own in courses.courses]]):
            notes.append(f"These subjects have one sample, and were left out: {examples(lone)}.")
            courses = courses[~courses.subjects.isin(lone)] if len(lone) < len(courses) else courses
        levels = model.fit(courses).levels_
        if len(unseen := levels.index[levels == 0]):
            raise ValueError(
                f"No sample falls during {examples(unseen)}, with enough others before it. Check "
                "that both tables count time alike."
            )
        effects = {
            name: model.counterfactual(courses, {name: level}, horizon=horizon)
            for name, level in levels.items()
        }
        if len(courses) > 1:
            errors = held_out_errors(courses, model, horizon=horizon)
        if reason := why_no_selection(courses, q):
            notes.append(f"No features were selected. {reason}")
        else:
            with warnings.catch_warnings(record=True, action="always") as caught:
                responders = select_features(
                    courses, model, q=q, horizon=horizon, random_state=model.random_state
                )
            notes += [str(own.message) for own in caught or []]
        return cls(courses, model, effects, errors, responders, notes)

    def table(self) -> pd.DataFrame:
        """A row for each intervention, horizon and feature."""
        parts = {
            name: pd.DataFrame(
                {key: getattr(own, key).stack() for key in ("effect", "lower", "upper")}
            )
            for name, own in self.effects.items()
        }
        table = pd.concat(parts).rename_axis(["intervention", "horizon", "feature"])
        if self.responders is not None:
            table = table.join(self.responders.table.drop(columns="effect"))
        return table.reset_index()

    def summary(self) -> str:
        """The result in words."""
        step = f"{self.model.step_:g}" + " days" * self.courses.is_dated
        lines = [f"{self.courses!r}.", f"A step is {step}.", *self.notes]
        if self.errors is not None and len(self.errors):
            ours, last = self.errors[["model", "last_value"]].mean()
            lines.append(
                f"Held-out forecasts miss by {ours:.3g}, and the last value by {last:.3g}."
            )
        return "\n".join(lines + [repr(self.responders)] * (self.responders is not None))

    def figure(self) -> Figure:
        """A row an intervention: its effects, the feature that moves most, and the evidence."""
        shown = list(self.effects.items())[:_MOST_DRAWN]
        figure = Figure((17, 4.2 * len(shown)), layout="constrained")
        for row, (name, own) in enumerate(shown):
            left, middle, right = (
                figure.add_subplot(len(shown), 3, 3 * row + k) for k in (1, 2, 3)
            )
            pl.counterfactual(own, ax=left).set_title(f"{name}, switched on", parse_math=False)
            top = own.effect.columns[np.argmax(own.effect.abs().sum())]
            pl.trajectory(self.courses, [top], ax=middle).set_title(
                "Measured; interventions shaded"
            )
            if self.responders is not None:
                pl.mirrors(self.responders, name, n_features=15, ax=right).set_title(
                    "Selected in blue"
                )
            elif self.errors is not None and row == 0:
                pl.forecast_errors(self.errors, ax=right).set_title("Held-out subjects")
            else:
                right.remove()
        return figure

    def write(self, folder: Path, notes: list[str], overwrite: bool) -> list[Path]:
        """Write the tables, the picture, the model and the summary."""
        text = "\n".join([*notes, self.summary(), ""])
        errors = pd.DataFrame(columns=["subject"]) if self.errors is None else self.errors
        writers: dict[str, Any] = {
            "effects.csv": partial(write_csv, self.table()),
            "errors.csv": partial(write_csv, errors),
            "picture.png": partial(write_figure, self.figure),
            "transfer.isotherm": partial(save, self.model),
            "summary.txt": partial(write_summary, text),
        }
        return write_files(writers, folder, overwrite)
