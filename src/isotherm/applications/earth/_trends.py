"""How fast each lake grows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from isotherm.core import examples

_SEASON, _FEWEST_YEARS = 4, 3
_COLUMNS = ["years", "first_year", "last_year", "last_km2", "growth", "lower", "upper", "pvalue"]


def yearly_areas(areas: pd.DataFrame, months: Sequence[int] | None = None) -> pd.DataFrame:
    """Each lake's median `km2` for each year, from the dates in one season.

    Lakes swell and shrink within a year, so a drift in the dates would pass for a trend. The season
    is `months` or, for each lake, the four months that cover most years.
    """
    if months is not None and (not len(months) or not set(months) <= set(range(1, 13))):
        raise ValueError(f"months must be numbers from 1 to 12, not {examples(months)}.")
    seasons = [(np.arange(first, first + _SEASON) - 1) % 12 + 1 for first in range(1, 13)]
    rows = []
    for lake, own in areas[areas["km2"] > 0].groupby("lake"):
        dates = pd.DatetimeIndex(own["date"])
        counted = dates.year.to_numpy() * 12 + dates.month.to_numpy()
        options = []
        for season in seasons if months is None else [np.array(months)]:
            # A season may run over New Year, and then takes the year in which it starts.
            start = next((k for k in season if (k - 2) % 12 + 1 not in season), 1)
            is_in = np.isin(dates.month, season)
            options.append(((counted[is_in] - start) // 12, own["km2"].to_numpy()[is_in]))
        years, sizes = max(options, key=lambda option: (len(set(option[0])), len(option[0])))
        rows += [(lake, year, np.median(sizes[years == year])) for year in np.unique(years)]
    return pd.DataFrame(rows, columns=["lake", "year", "km2"])


def area_trends(areas: pd.DataFrame, months: Sequence[int] | None = None) -> pd.DataFrame:
    """Each lake's `growth` in percent a year, from a table with the columns lake, date and km2.

    It is the Theil-Sen slope of the logarithm of `yearly_areas`, with a 95% interval, the
    Mann-Kendall p-value, and Benjamini and Hochberg's q-value across lakes. It takes three years.

    Examples
    --------
    >>> dates = pd.date_range("2015-10-01", periods=8, freq="12MS")
    >>> areas = pd.DataFrame({"lake": "a", "date": dates, "km2": 1.05 ** np.arange(8)})
    >>> round(float(area_trends(areas).loc["a", "growth"]), 3)
    5.0
    """
    rows = {}
    for lake, own in yearly_areas(areas, months).groupby("lake"):
        years, sizes = own["year"].to_numpy(), own["km2"].to_numpy()
        rows[lake] = [len(own), years[0], years[-1], sizes[-1], *_trend(years, np.log(sizes))]
    table = pd.DataFrame.from_dict(rows, "index", float, _COLUMNS)
    table = table.reindex(pd.Index(areas["lake"].unique(), name="lake")).fillna({"years": 0})
    tested = table["pvalue"].dropna()
    table["qvalue"] = pd.Series(stats.false_discovery_control(tested), tested.index, float)
    return table.astype({"years": int, "first_year": "Int64", "last_year": "Int64"})


def _trend(years: np.ndarray, logs: np.ndarray) -> list[float]:
    if len(years) < _FEWEST_YEARS:
        return [np.nan] * 4
    if np.ptp(logs) == 0:
        return [0, 0, 0, 1]
    line = stats.theilslopes(logs, years)
    rates = 100 * np.expm1([line.slope, line.low_slope, line.high_slope])
    # With four years, even the extreme slopes cover the truth less than 95% of the time.
    rates[1:] = rates[1:] if len(years) > 4 else np.nan
    return [*rates, stats.kendalltau(years, logs).pvalue]
