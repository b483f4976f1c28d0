"""The inputs of a transfer function: recent values, recent interventions and covariates."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from isotherm.core import check_memory
from isotherm.dynamics._courses import Course, TimeCourses

_LONGEST_GAP = 4


@dataclass(frozen=True, eq=False)
class Windows:
    """Moments from which to step forward.

    Attributes
    ----------
    history
        Moments by lags by features, the latest first.
    doses
        Moments by steps by interventions, in order of time. The past steps come first.
    offsets
        Moments by features: what the subject adds to each step.
    """

    history: np.ndarray
    doses: np.ndarray
    covariates: np.ndarray
    offsets: np.ndarray

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(own[rows] for own in vars(self).values()))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """One after the other."""
        return cls(*map(np.concatenate, zip(*(vars(own).values() for own in parts), strict=True)))

    def inputs(self, memory: int) -> np.ndarray:
        """A row a moment, for its next step."""
        recent, n = self.doses[:, :memory][:, ::-1], len(self.history)
        return np.hstack([self.history.reshape(n, -1), recent.reshape(n, -1), self.covariates])

    def after(self, values: np.ndarray) -> Self:
        """One step later."""
        history = np.concatenate([values[:, None], self.history[:, :-1]], axis=1)
        return replace(self, history=history, doses=self.doses[:, 1:])

    def under(self, scenario: np.ndarray) -> Self:
        """With other interventions in the steps to come."""
        doses = self.doses.copy()
        doses[:, -len(scenario) :] = scenario
        return replace(self, doses=doses)


@dataclass(frozen=True)
class Grid:
    """Steps of time, and how many of them values (`lags`) and interventions (`memory`) act for."""

    step: float
    lags: int
    memory: int
    n_interventions: int

    def windows(self, course: Course, starts: np.ndarray, horizon: int) -> Windows:
        """From each start. One at a sample sees nothing later. The first sample holds before."""
        past = (starts[:, None] - self.step * np.arange(self.lags)).ravel()
        around = (starts[:, None] + self.step * np.arange(2 - self.memory, horizon + 1)).ravel()
        doses = course.doses(around, self.step, self.n_interventions)
        return Windows(
            course.at(past).reshape(len(starts), self.lags, course.values.shape[1]),
            doses.reshape(len(starts), self.memory - 1 + horizon, self.n_interventions),
            np.tile(course.covariates, (len(starts), 1)),
            np.zeros((len(starts), 1)),
        )

    def times(self, course: Course, usual_gap: float) -> np.ndarray:
        """The steps that have a full history."""
        count = int(np.ptp(course.times) / self.step + 1e-6)
        times = course.times[0] + self.step * np.arange(max(self.lags, self.memory - 1), count + 1)
        # Inside a long gap, values are invented, and would teach only straight lines.
        span = times - self.step * (1 - 1e-6), times - self.step * 1e-6
        first, last = (np.searchsorted(course.times, end) for end in span)
        gaps = np.diff(course.times, prepend=course.times[0], append=course.times[-1])
        return times[
            np.maximum(gaps[first], gaps[last]) <= _LONGEST_GAP * max(usual_gap, self.step)
        ]

    def training(self, courses: TimeCourses) -> tuple[Windows, np.ndarray, np.ndarray]:
        """Every step with a full history, the values it led to, and its subject."""
        usual_gap = courses.usual_gap()
        n_steps = [int(np.ptp(own.times) / self.step + 1e-6) for own in courses.courses]
        size = 32 * sum(n_steps) * (self.lags + 1) * len(courses.features)
        check_memory(size, f"A grid of {sum(n_steps):,} steps", "Take a longer step.")
        parts, targets = [], []
        for own in courses.courses:
            times = self.times(own, usual_gap)
            parts.append(self.windows(own, times - self.step, 1))
            targets.append(own.at(times))
        if sum(map(len, targets)) < 5:
            raise ValueError(
                f"With a step of {self.step:g}, fewer than 5 moments have a history of "
                f"{self.lags} steps. Lower lags, or the step."
            )
        subjects = np.repeat(np.arange(len(parts)), list(map(len, targets)))
        return Windows.join(parts), np.vstack(targets), subjects


def tangled(doses: np.ndarray) -> np.ndarray:
    """Which interventions happen, and are at all times a combination of the others."""
    sizes = np.linalg.norm(doses, axis=0)
    units = doses / np.where(sizes > 0, sizes, 1)
    values, vectors = np.linalg.eigh(units.T @ units)
    return (sizes > 0) & (np.abs(vectors[:, values < 1e-10]) > 1e-4).any(axis=1)
