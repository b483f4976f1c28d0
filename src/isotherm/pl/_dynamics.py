"""Plots of time courses under interventions."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from isotherm import dynamics
from isotherm.core import check_integer, positions_of, suggest
from isotherm.pl._style import MISSING, PALETTE, chart, label_colors, legend, name_rows, shorten


def counterfactual(
    result: dynamics.Counterfactual, features: Any = 5, *, ax: Axes | None = None
) -> Axes:
    """Draw the effect and its band, for these features or this many of the most affected."""
    effect = result.effect
    if isinstance(features, int):
        check_integer("features", features)
        places = np.argsort(-effect.abs().sum().to_numpy(), kind="stable")[:features]
    else:
        places = positions_of(features, effect.columns, effect.shape[1], "feature")
    ax, colors = chart(ax, "Time since the start", "Effect"), label_colors(len(places))
    times = result.step * np.arange(len(effect) + 1)
    ax.axhline(0, color=MISSING)
    for place, color in zip(places, colors, strict=False):
        mean, *band = (np.r_[0, own.iloc[:, place]] for own in (effect, result.lower, result.upper))
        ax.fill_between(times, band[0], band[1], color=color, alpha=0.2, linewidth=0)
        ax.plot(times, mean, color=color)
    legend(ax, list(effect.columns[places]), list(colors))
    return ax


def trajectory(
    courses: dynamics.TimeCourses,
    feature: Any,
    forecast: pd.DataFrame | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw a feature in each subject, with interventions shaded and any `forecast` dashed."""
    place = positions_of(feature, courses.features, len(courses.features), "feature")[0]
    ax, colors = chart(ax, "Time", shorten(courses.features[place])), label_colors(len(courses))
    for name, own, color in zip(courses.subjects, courses.courses, colors, strict=False):
        ax.plot(courses.as_given(own.times), own.values[:, place], ".-", color=color, lw=0.7, ms=4)
        for span in own.spells[:, 1:3].clip(own.times[0], own.times[-1]):
            ax.axvspan(*courses.as_given(span), color="black", alpha=0.15 / len(courses), lw=0)
        if forecast is not None and name in forecast.index.unique("subject"):
            ahead = forecast.loc[name, courses.features[place]]
            ax.plot(ahead.index, ahead, "--", color=color, linewidth=2)
    if courses.is_dated:
        ax.tick_params(axis="x", labelrotation=30)
    legend(ax, list(courses.subjects), list(colors))
    return ax


def forecast_errors(errors: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the result of `held_out_errors` at each horizon."""
    means = errors.groupby("horizon")[["model", "last_value"]].mean()
    ax, lines = chart(ax, "Steps ahead", "Mean absolute error"), list[Line2D]()
    for name, color in zip(means, (PALETTE[0], "gray"), strict=True):
        lines += ax.plot(means.index, means[name], "o-", color=color)
    ax.set_xticks(means.index)
    ax.set_ylim(0)
    ax.legend(lines, ["model", "last value"], frameon=False, loc="lower right")
    return ax


def mirrors(
    result: dynamics.Responders,
    intervention: Any = None,
    horizon: int = 1,
    *,
    n_features: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw the strongest features' mirror statistics, a dot a split. Selected ones are coloured."""
    options = result.table.index.droplevel("feature").unique()
    key = options[0][0] if intervention is None else intervention, horizon
    if key not in options:
        raise ValueError(f"There is no result for {key}. {suggest(key, options)}")
    is_own = result.table.index.droplevel("feature").isin([key])
    table, values = result.table[is_own], result.mirrors[is_own].to_numpy()
    best = np.argsort(-table["mirror"].to_numpy(), kind="stable")[:n_features]
    ax = chart(ax, f"Mirror statistic: {shorten(key[0])}, step {horizon}", "", len(best))
    ax.axvline(0, color=MISSING)
    for row, place in enumerate(best):
        color = PALETTE[0] if table["selected"].iloc[place] else "gray"
        ax.plot(values[place], np.full(values.shape[1], row), ".", color=color, alpha=0.5)
    name_rows(ax, list(table.index.get_level_values("feature")[best]))
    return ax
