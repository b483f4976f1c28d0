"""Features followed over time in several subjects, with interventions."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from isotherm.core import (
    Matrix,
    align,
    as_columns,
    check_choice,
    check_number,
    examples,
    group_means,
    members,
    suggest,
)
from isotherm.counts import LibrarySize, MedianOfRatios
from isotherm.inference import terms


@dataclass(frozen=True, eq=False)
class Course:
    """One subject. Each of its `spells` is an intervention's position, start, end and level.

    A spell covers its end, unless it `is_carried` forward from a sample until the next one.
    """

    times: np.ndarray
    values: np.ndarray
    covariates: np.ndarray
    spells: np.ndarray
    is_carried: bool

    def at(self, times: np.ndarray) -> np.ndarray:
        """Values between samples, by linear interpolation."""
        places = np.interp(times, self.times, np.arange(len(self.times)))
        before, shares = places.astype(int), (places % 1)[:, None]
        after = np.minimum(before + 1, len(self.times) - 1)
        return (1 - shares) * self.values[before] + shares * self.values[after]

    def doses(self, times: np.ndarray, step: float, count: int) -> np.ndarray:
        """Each intervention's level in the step up to each time, so that no short one is lost."""
        found, times = np.zeros((len(times), count)), times + 1e-6 * step
        for which, start, end, level in self.spells[np.argsort(self.spells[:, 1], kind="stable")]:
            last = max(end, start + step) if self.is_carried else end + step
            found[(start <= times) & (times < last), int(which)] = level
        return found

    def starts(self) -> np.ndarray:
        """The last sample before each time that an intervention comes on."""
        which, begins, ends = self.spells.T[:3]
        goes_on = (which[:, None] == which) & (begins < begins[:, None]) & (begins[:, None] <= ends)
        places = np.searchsorted(self.times, begins[~goes_on.any(axis=1)]) - 1
        return self.times[np.unique(places[(places >= 0) & (places < len(self.times) - 1)])]


class TimeCourses:
    """Samples of subjects over time. It has a row a subject, so cross-validation splits subjects.

    Parameters
    ----------
    values
        Samples by features, on a scale where effects add; see `from_counts`.
    subjects, time
        Each sample's subject, and its time as a number or a date. Replicates are averaged.
    interventions
        Each sample's levels: numbers, True and False, or labels whose first category is none. A
        level holds until the next sample.
    periods
        Instead, a table with the columns `name`, `start` and `end` (included), and perhaps
        `subject` and `level`. A row without a subject is for all of them.
    covariates
        Numbers or labels for each sample, fixed within a subject.

    Attributes
    ----------
    features, subjects, interventions, covariates
        Their names.
    scale
        How `from_counts` normalised the values, if it did.

    Examples
    --------
    >>> TimeCourses([1, 2, 4, 3], ["a", "a", "b", "b"], [0, 1, 0, 2], {"diet": [0, 1, 0, 0]})
    Time courses of 1 features in 2 subjects, with 4 samples. Interventions: 'diet'
    """

    def __init__(
        self,
        values: Any,
        subjects: Any,
        time: Any,
        interventions: Any = None,
        *,
        periods: pd.DataFrame | None = None,
        covariates: Any = None,
    ) -> None:
        matrix = as_columns(values, "values")
        n, names = matrix.shape[0], matrix.row_names
        if interventions is not None and periods is not None:
            raise ValueError("Give the interventions by sample or as periods, and not both.")
        labels = terms.as_table(subjects, n, names, "subjects").iloc[:, 0]
        moments = terms.as_table(time, n, names, "time").iloc[:, 0]
        codes, found = pd.factorize(labels, sort=True)
        self.subjects, self.features = pd.Index(list(found)), terms.feature_names(matrix)
        self.is_dated = not terms.is_numeric(moments) and moments.dtype.kind != "m"
        fixed = levels = pd.DataFrame(index=range(n))
        if covariates is not None:
            fixed = terms.encode(terms.as_table(covariates, n, names, "covariates"))
        if interventions is not None:
            levels = _levels(terms.as_table(interventions, n, names, "interventions"))
        self.covariates, self.interventions = fixed.columns, levels.columns
        spells = None if periods is None else self._spells(periods)
        times, table = (
            terms.as_times(moments),
            np.hstack([matrix.to_array(), levels.to_numpy(float)]),
        )
        self.scale = "none"
        self.courses: list[Course] = []
        for code, rows in enumerate(members(codes)):
            own, moment = np.unique(times[rows], return_inverse=True)
            means, doses = np.hsplit(group_means(table[rows], moment), [matrix.shape[1]])
            if len(changing := fixed.columns[fixed.iloc[rows].nunique() > 1]):
                raise ValueError(
                    f"The covariate {changing[0]!r} changes within the subject "
                    f"{examples(self.subjects[[code]])}. Give it as an intervention."
                )
            at, which = np.nonzero(doses)
            carried = np.transpose(
                [which, own[at], np.append(own, np.inf)[at + 1], doses[at, which]]
            )
            spell = carried if spells is None else spells[np.isin(spells[:, 0], [code, -1]), 1:]
            self.courses.append(
                Course(own, means, fixed.to_numpy(float)[rows[0]], spell, spells is None)
            )

    def _spells(self, periods: pd.DataFrame) -> np.ndarray:
        """Rows of subject (or -1), intervention, start, end and level."""
        if lacking := [name for name in ("name", "start", "end") if name not in periods]:
            raise ValueError(
                f"periods has no column {lacking[0]!r}. {suggest(lacking[0], periods)}"
            )
        table = terms.as_table(periods[["name", "start", "end"]], None, None, "periods")
        if self.is_dated != (
            not terms.is_numeric(table["start"]) and table["start"].dtype.kind != "m"
        ):
            raise ValueError(
                "The samples' times and the periods must both be dates, or both numbers."
            )
        starts, ends = terms.as_times(table["start"]), terms.as_times(table["end"])
        if len(backwards := table["name"][ends < starts]):
            raise ValueError(f"A period of {backwards.iloc[0]!r} ends before it starts.")
        who = periods["subject"] if "subject" in periods else pd.Series(np.nan, periods.index)
        codes = self.subjects.get_indexer_for(pd.Index(who.astype(object)))
        if len(unknown := who[who.notna() & (codes < 0)].unique()):
            raise ValueError(
                f"These subjects have periods and no samples: {examples(unknown)}. "
                f"{suggest(unknown[0], self.subjects)}"
            )
        which, names = pd.factorize(table["name"])
        self.interventions = pd.Index(list(names))
        given = periods.get("level", pd.Series(1.0, periods.index))
        levels = terms.as_numbers(given.to_numpy(), len(table), None, "level")
        return np.transpose([codes, which, starts, ends, levels])[levels != 0]

    @classmethod
    def from_counts(
        cls,
        counts: Any,
        *arguments: Any,
        scale: str = "asinh",
        min_prevalence: float = 0.2,
        **options: Any,
    ) -> Self:
        """Keep features seen in over `min_prevalence` of the samples, and normalise them.

        `scale` is "ratios" for counts over their median-of-ratios size factor, "asinh" for the
        arcsinh of those, "proportions", or "none". The rest is as for `TimeCourses`.
        """
        check_choice("scale", scale, ["asinh", "ratios", "proportions", "none"])
        check_number("min_prevalence", min_prevalence, 0, 1)
        matrix = as_columns(counts, "counts")
        kept = np.flatnonzero(matrix.summary.n_nonzero > min_prevalence * matrix.shape[0])
        if not len(kept):
            raise ValueError(f"No feature is seen in over {min_prevalence:.0%} of the samples.")
        features = terms.feature_names(matrix)[kept]
        values = matrix.columns(kept).to_array().astype(float)
        named = pd.DataFrame(values, matrix.row_names)
        if scale != "none":
            step = LibrarySize(1) if scale == "proportions" else MedianOfRatios()
            values = np.asarray(step.fit_transform(named))
        values = np.arcsinh(values) if scale == "asinh" else values
        courses = cls(Matrix(values, matrix.row_names, features), *arguments, **options)
        courses.scale = scale
        return courses

    @property
    def shape(self) -> tuple[int]:
        """The number of subjects."""
        return (len(self.courses),)

    def __len__(self) -> int:
        return len(self.courses)

    def __getitem__(self, key: Any) -> Self:
        chosen, part = (
            np.arange(len(self))[key[0] if isinstance(key, tuple) else key],
            copy.copy(self),
        )
        part.subjects = self.subjects[np.atleast_1d(chosen)]
        part.courses = [self.courses[i] for i in np.atleast_1d(chosen)]
        return part

    def __repr__(self) -> str:
        return (
            f"Time courses of {len(self.features):,} features in {len(self):,} subjects, with "
            f"{sum(len(own.times) for own in self.courses):,} samples. Interventions: "
            f"{examples(self.interventions) or 'none'}"
        )

    def like(self, features: pd.Index, interventions: pd.Index, covariates: pd.Index) -> Self:
        """With these names, in this order. Interventions that it lacks never happen."""
        if len(unknown := self.interventions.difference(interventions, sort=False)):
            raise ValueError(f"The fit has no intervention {examples(unknown)}.")
        columns = align(self.features, features, "the time courses", "feature")
        fixed = align(self.covariates, covariates, "the time courses", "covariate")
        places, part = interventions.get_indexer_for(self.interventions), copy.copy(self)
        if len(self.features[columns]) != len(features):
            raise ValueError(f"There are {len(self.features):,} features, for {len(features):,}.")
        part.features, part.interventions, part.covariates = features, interventions, covariates
        part.courses = []
        for own in self.courses:
            spells = np.column_stack([places[own.spells[:, 0].astype(int)], own.spells[:, 1:]])
            parts = own.values[:, columns], own.covariates[fixed], spells
            part.courses.append(Course(own.times, *parts, own.is_carried))
        return part

    def usual_gap(self) -> float:
        """The median time between a subject's samples."""
        if not len(gaps := np.concatenate([np.diff(own.times) for own in self.courses])):
            raise ValueError("No subject has samples at two times.")
        return float(np.quantile(gaps, 0.5, method="lower"))

    def as_given(self, times: Any) -> Any:
        """Times as dates, if they came as dates."""
        return (
            pd.to_datetime(np.round(np.multiply(times, 86400)), unit="s")
            if self.is_dated
            else times
        )


def _levels(table: pd.DataFrame) -> pd.DataFrame:
    """A column of numbers for each intervention."""
    parts = []
    for name, values in table.reset_index(drop=True).items():
        if pd.api.types.is_numeric_dtype(values):
            parts.append(
                values.astype(float).rename(
                    name if isinstance(name, str) else f"intervention {name}"
                )
            )
        elif isinstance(values.dtype, pd.CategoricalDtype):
            parts.append(pd.get_dummies(values, drop_first=True, dtype=float))
        else:
            raise ValueError(
                f"It is unclear which of {examples(values.unique())} is no intervention. Give "
                "numbers, True and False, or a Categorical with that one first."
            )
    return pd.concat(parts, axis=1)
