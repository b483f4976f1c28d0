"""From labels on cells to a linear model on samples."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from isotherm.core import Shuffles, align, as_labels, examples, permutations
from isotherm.inference.terms import is_numeric, position, standard, with_intercept

_MAX_SAMPLES = 5000


@dataclass(frozen=True, eq=False)
class Design:
    """One effect to test, and what to adjust it for. Arrays have a row a sample.

    Attributes
    ----------
    samples, codes
        The samples' names, and each cell's sample.
    effect
        1 for the tested level and 0 elsewhere or, for a trend, the condition's value or rank.
    nuisance
        The intercept, other levels, pairs and covariates, with no redundant column.
    strata
        Samples in one stratum agree in every categorical term, so a shuffle may swap them.
    compared
        Which samples are in the contrast; those of other levels only inform the variance.
    contrast
        What a positive effect means, in words.
    """

    samples: pd.Index
    codes: np.ndarray
    effect: np.ndarray
    nuisance: np.ndarray
    strata: np.ndarray
    compared: np.ndarray
    contrast: str

    @classmethod
    def from_cells(
        cls,
        n_cells: int,
        names: pd.Index | None,
        condition: Any,
        sample: Any,
        *,
        control: Any = None,
        level: Any = None,
        pair: Any = None,
        covariates: Any = None,
        batch: Any = None,
    ) -> Design:
        """Check that the effect can be tested; see `compare.abundance_test` for the arguments."""
        if sample is None:
            raise ValueError("A test needs replicates: give each cell's sample.")
        cells = _Cells(as_labels(sample, n_cells, names, "The sample"), names)
        effect, others, contrast = _condition(cells, condition, control, level)
        terms = {"the other levels": others}
        if pair is not None:
            terms["the pairs"] = cells.indicators(pair, "The pair")
        if batch is not None:
            terms["the batch"] = _batch_terms(cells, as_labels(batch, n_cells, names, "The batch"))
        for name, values in _columns(covariates, cells).items():
            what = f"The covariate {name!r}"
            if is_numeric(values):
                terms[repr(name)] = standard(cells.numbers(values, what))[:, None]
            else:
                terms[repr(name)] = cells.indicators(values, what)

        nuisance = np.ones((len(effect), 1))
        for name, columns in terms.items():
            nuisance = _independent(np.column_stack([nuisance, columns]))
            if not _adds_to(nuisance, effect):
                culprit = (
                    name if not _adds_to(with_intercept(columns), effect) else "the covariates"
                )
                raise ValueError(
                    f"The design is confounded: the condition follows from {culprit}, so their "
                    "effects cannot be told apart."
                )
        if len(effect) - nuisance.shape[1] < 2:
            adjusted = " once pairs, batches and covariates are fitted" * (len(terms) > 1)
            raise ValueError(
                f"There are no replicates: {len(effect)} samples leave nothing{adjusted} from "
                "which to judge how samples vary. Without a test, MELD still gives likelihoods."
            )
        if _lone_level(effect, compared := others.sum(axis=1) == 0):
            raise ValueError(
                f"There are no replicates on one side of {contrast}: a test needs 2 samples of "
                "each. Without a test, MELD still gives likelihoods."
            )
        discrete = np.column_stack([c for c in terms.values() if np.isin(c, (0, 1)).all()])
        strata = np.unique(discrete, axis=0, return_inverse=True)[1].ravel()
        return cls(cells.samples, cells.codes, effect, nuisance, strata, compared, contrast)

    @property
    def residual_df(self) -> int:
        """The number of samples beyond what the model fits."""
        return len(self.effect) - self.nuisance.shape[1] - 1

    def among(self, kept: np.ndarray) -> Design | None:
        """The design for some of the samples, or None if they cannot test the effect."""
        if kept.sum() < 3 or _lone_level(self.effect[kept], self.compared[kept]):
            return None
        nuisance, effect = _independent(self.nuisance[kept]), self.effect[kept]
        design = replace(
            self,
            samples=self.samples[kept],
            codes=np.empty(0, np.intp),
            effect=effect,
            nuisance=nuisance,
            strata=self.strata[kept],
            compared=self.compared[kept],
        )
        return design if design.residual_df > 0 and _adds_to(nuisance, effect) else None

    def n_arrangements(self) -> float:
        """The number of ways to deal the effect's values within strata."""
        return Shuffles(pd.factorize(self.strata)[0], within=True).count(self.effect)

    def shuffled(self, rng: np.random.Generator) -> Design:
        """The design with the effect's values dealt anew within strata."""
        return replace(self, effect=self.effect[permutations(rng, 1, self.strata)[0]])


def contrasts(condition: Any, control: Any = None) -> list[Any]:
    """The levels to test against the control, or [None] if the condition is a trend."""
    labels = as_labels(condition, len(condition), None, "The condition")
    if len(labels.categories) < 2:
        raise ValueError(
            f"A comparison needs 2 conditions, but all cells are {examples(labels.categories)}."
        )
    if control is None and len(labels.categories) > 2 and (labels.ordered or is_numeric(condition)):
        return [None]
    baseline = 0 if control is None else position(control, labels.categories, "control")
    return labels.categories.delete(baseline).tolist()


class _Cells:
    """Reads one value a sample from values that are given for each cell."""

    def __init__(self, sample: pd.Categorical, names: pd.Index | None) -> None:
        self.samples, self.codes = sample.categories, sample.codes.astype(np.intp)
        self.names = names
        if len(self.samples) > min(_MAX_SAMPLES, max(20, len(self.codes) / 2)):
            raise ValueError(
                f"There are {len(self.samples):,} samples for {len(self.codes):,} cells. A sample "
                f"is a replicate of many cells, and a test takes {_MAX_SAMPLES:,} at most."
            )

    def labels(self, values: Any, what: str, advice: str = "") -> pd.Categorical:
        labels = as_labels(values, len(self.codes), self.names, what)
        by_sample = labels[np.unique(self.codes, return_index=True)[1]]
        if (differs := by_sample.codes[self.codes] != labels.codes).any():
            mixed = examples(self.samples[np.unique(self.codes[differs])])
            raise ValueError(
                f"{what} must be the same throughout a sample, but varies in {mixed}.{advice}"
            )
        return by_sample

    def numbers(self, values: Any, what: str) -> np.ndarray:
        numbers = np.asarray(self.labels(values, what), np.float64)
        if not np.isfinite(numbers).all():
            raise ValueError(f"{what} has infinite values.")
        return numbers

    def indicators(self, values: Any, what: str) -> np.ndarray:
        labels = self.labels(values, what)
        return np.eye(len(labels.categories))[labels.codes]


def _condition(
    cells: _Cells, condition: Any, control: Any, level: Any
) -> tuple[np.ndarray, np.ndarray, str]:
    """The effect, indicators of the levels outside the contrast, and the contrast in words."""
    advice = " If these are donors, give them as the pair, and donor with condition as the sample."
    labels = cells.labels(condition, "The condition", advice)
    levels, is_quantity = labels.categories, is_numeric(condition)
    if level is not None and control is None:
        control = levels[0]
    tested = contrasts(np.asarray(labels) if is_quantity else labels, control)
    if tested == [None]:
        nothing = np.zeros((len(labels), 1))
        if is_quantity:
            return cells.numbers(condition, "The condition"), nothing, "per unit of the condition"
        ranks = pd.Categorical(condition).categories.get_indexer(np.asarray(labels))  # unused too
        return ranks.astype(float), nothing, f"per step from {levels[0]} to {levels[-1]}"
    baseline = levels.difference(tested)[0]
    if level is None and len(tested) > 1:
        raise ValueError(
            f"There are {len(levels)} conditions. Choose one of {examples(tested)} with level=, to "
            f"compare with {examples([baseline])}."
        )
    level = tested[0] if level is None else levels[position(level, levels, "level")]
    if level == baseline:
        raise ValueError(f"level and control are both {examples([level])}.")
    indicators = np.eye(len(levels))[labels.codes]
    others = indicators * ~levels.isin([level, baseline])
    return indicators[:, levels.get_loc(level)], others, f"{level} vs {baseline}"


def _batch_terms(cells: _Cells, batches: pd.Categorical) -> np.ndarray:
    """Each sample's batch or, if samples span batches, the main ways their shares differ."""
    tallies = pd.crosstab(cells.codes, batches.codes).to_numpy()
    sizes = tallies.sum(axis=1, keepdims=True)
    if (tallies.max(axis=1, keepdims=True) > 0.9 * sizes).all():
        homes = tallies.argmax(axis=1)
        # Batches that are the samples themselves are what the test's error term is for.
        return np.eye(tallies.shape[1])[homes] * (np.bincount(homes).max() > 1)
    # Correspondence analysis: samples pooled evenly over lanes differ only by chance.
    expected = sizes * tallies.sum(axis=0) / sizes.sum()
    scores, strengths, _ = np.linalg.svd((tallies - expected) / np.sqrt(expected), False)
    floor = max(1.5 * np.sqrt(tallies.shape).sum(), np.sqrt(0.1 * sizes.sum()))
    return (scores * np.sqrt(sizes.sum() / sizes))[:, strengths > floor]


def _lone_level(effect: np.ndarray, compared: np.ndarray) -> bool:
    """Whether a contrast of two levels has under two samples on one side."""
    _, sizes = np.unique(effect[compared], return_counts=True)
    return bool(len(sizes) == 2 and sizes.min() < 2)


def _columns(covariates: Any, cells: _Cells) -> Mapping[Any, Any]:
    """Covariates by name, with a value a cell. A table may instead have a row a sample."""
    if covariates is None or isinstance(covariates, Mapping):
        return covariates or {}
    table = pd.DataFrame(
        [covariates] if isinstance(covariates, str) else covariates
    ).infer_objects()
    table.columns = [
        f"{name} ({i})" if twice else name
        for i, (name, twice) in enumerate(
            zip(table.columns, table.columns.duplicated(), strict=True)
        )
    ]
    if len(table) != len(cells.codes):
        if isinstance(table.index, pd.RangeIndex):
            raise ValueError(
                "covariates takes values: a table with a row a cell, or indexed by sample."
            )
        order = align(table.index, cells.samples, "covariates", "sample")
        return {name: column.array[cells.codes] for name, column in table.iloc[order].items()}
    return dict(table.items())


def _adds_to(columns: np.ndarray, column: np.ndarray) -> bool:
    """Whether `column` is clearly more than a combination of `columns`, intercept included."""
    column = standard(column)
    residuals = column - columns @ np.linalg.lstsq(columns, column)[0]
    return bool(residuals.std() > 0.03)


def _independent(columns: np.ndarray) -> np.ndarray:
    """The columns that are no combination of earlier ones. The first is the intercept."""
    basis, kept = np.zeros((len(columns), 0)), []
    for column in columns.T:
        rest = column - basis @ (basis.T @ column)
        if np.abs(rest).max() > 1e-6:
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
            kept.append(column)
    return np.column_stack(kept)
