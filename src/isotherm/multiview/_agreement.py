"""The losses of cooperative learning, which never build the augmented matrix.

With M views and fits f_m that sum to f, the pairs' squared differences add up to M Σ‖f_m‖² - ‖f‖².
So agreement only rescales blocks of the Gram matrix.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import expit

from isotherm.inference import FEW_FEATURES, Loss
from isotherm.multiview._scaled import Moments, Scaled


class Columns:
    """Scaled views side by side, and then the free columns: the intercept and any nuisance."""

    def __init__(self, tables: list[Scaled]) -> None:
        self.tables, self.n_views = tables, len(tables) - 1
        self.edges = np.cumsum([0, *(table.shape[1] for table in tables)])

    def spans(self, used: np.ndarray) -> list[slice]:
        """Where each table's features stand among some sorted ones."""
        return [slice(*ends) for ends in pairwise(np.searchsorted(used, self.edges))]

    def dense(self, used: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Those features, written out."""
        parts = zip(self.tables, self.spans(used), self.edges, strict=False)
        return np.hstack([table.columns(used[span] - at).dense(rows) for table, span, at in parts])

    def with_agreement(self, gram: np.ndarray, used: np.ndarray, rho: float) -> np.ndarray:
        """The Gram matrix of the augmented problem."""
        *views, free = self.spans(used)
        out = gram * (1 - rho)
        for span in views:
            np.multiply(gram[span, span], 1 + rho * (len(views) - 1), out=out[span, span])
        out[free], out[:, free] = gram[free], gram[:, free]
        return out


@dataclass(eq=False)
class GramLoss:
    """Squared error, from the products of all the features."""

    gram: np.ndarray
    linear: np.ndarray
    is_quadratic: bool = True

    def at(self, used: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The losses, and their negative gradients."""
        pulls = self.linear - weights @ self.gram[used]
        return -(weights * (pulls + self.linear)[:, used]).sum(axis=1) / 2, pulls

    def curvature(self, used: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The Hessian."""
        return self.gram if len(used) == len(self.gram) else self.gram[np.ix_(used, used)]


class RowLoss:
    """Squared error or logistic deviance, from the rows."""

    def __init__(self, columns: Columns, y: np.ndarray, rho: float, *, is_quadratic: bool) -> None:
        self.columns, self.y, self.rho, self.is_quadratic = columns, y[:, None], rho, is_quadratic
        self._used: np.ndarray | None = None

    def _block(self, used: np.ndarray) -> np.ndarray:
        if used is not self._used:
            self._used, self._dense = used, self.columns.dense(used)
            self._spans = self.columns.spans(used)
        return self._dense

    def at(self, used: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The losses, and their negative gradients."""
        block, y, tables = self._block(used), self.y, self.columns.tables
        *fits, free = (block[:, span] @ weights[:, span].T for span in self._spans)
        total = sum(fits)
        whole, apart = total + free, [self.rho * (len(fits) * own - total) for own in fits]
        if self.is_quadratic:
            residuals, losses = y - whole, (y - whole) ** 2 / 2
        else:
            residuals, losses = y - expit(whole), np.logaddexp(0, whole) - y * whole
        losses += sum(own * gap for own, gap in zip(fits, apart, strict=True)) / 2
        pulls = [
            table.back(residuals - gap) for table, gap in zip(tables, [*apart, 0], strict=True)
        ]
        return losses.mean(axis=0), np.vstack(pulls).T / len(y)

    def curvature(self, used: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The Hessian."""
        block = self._block(used)
        if self.is_quadratic:
            return self.columns.with_agreement(block.T @ block / len(block), used, self.rho)
        chances = expit(block @ weights)[:, None]
        weighted = block * np.sqrt((chances * (1 - chances)).clip(1e-5))
        hessian = weighted.T @ weighted
        if self.rho:
            gram = block.T @ block
            hessian += self.columns.with_agreement(gram, used, self.rho) - gram
        return hessian / len(block)


class Training:
    """The columns and losses of all rows, or of those a fold keeps, scaled by those rows alone."""

    def __init__(
        self,
        tables: list[Scaled],
        targets: np.ndarray,
        kept: list[np.ndarray],
        *,
        is_quadratic: bool,
    ) -> None:
        self.tables, self.targets, self.kept = tables, targets, kept
        self.is_quadratic, self._moments = is_quadratic, None
        n, width = len(targets), sum(table.shape[1] for table in tables)
        self._has_gram = is_quadratic and width <= FEW_FEATURES * (1 + (n > width))
        if self._has_gram and n > width:
            left_out = [np.delete(np.arange(n), rows) for rows in kept]
            self._moments = Moments([*tables, Scaled.of(targets, scale=False)], left_out, own=True)

    def fold(self, fold: int | None) -> tuple[Columns, Losses]:
        """All rows as this fold scales them, and the losses of those that it keeps."""
        rows = slice(None) if fold is None else self.kept[fold]
        if self._moments is not None:
            return self._from_moments(self._moments, fold, rows)
        *views, free = self.tables
        own = [Scaled.of(table.values[rows], ddof=0) for table in views]
        training, y = Columns([*own, Scaled.plain(free.values[rows])]), self.targets[rows]
        scaled = [part.like(table.values) for part, table in zip(own, views, strict=True)]
        if not self._has_gram:
            return Columns([*scaled, free]), Losses(training, y, self.is_quadratic)
        block = training.dense(np.arange(training.edges[-1])) / np.sqrt(len(y))
        products = block.T @ block, y[:, 0] @ block / np.sqrt(len(y))
        return Columns([*scaled, free]), Losses(training, y, True, *products)

    def _from_moments(
        self, moments: Moments, fold: int | None, rows: np.ndarray | slice
    ) -> tuple[Columns, Losses]:
        blocks, count, y = moments.covariances(fold, 0), len(self.tables), self.targets[rows]
        joint = np.block([[blocks[a, b] for b in range(count + 1)] for a in range(count)])
        variances, edges = joint.diagonal(), Columns(self.tables).edges
        factors = 1 / np.sqrt(np.where(variances > 1e-10, variances, np.inf))
        gram, linear = joint[:, :-1] * factors * factors[:, None], joint[:, -1] * factors
        shares = np.zeros((len(self.targets), 1))
        shares[rows] = 1 / len(y)
        scaled = []
        for table, own in zip(self.tables, np.split(factors, edges[1:-1]), strict=True):
            scaled.append(Scaled(table.values, (shares.T @ table.values)[0], table.factors * own))
        # Centring emptied the intercept's column, which has no product with any other.
        at = edges[-2]
        scaled[-1].means[0], scaled[-1].factors[0], gram[at, at], linear[at] = 0, 1, 1, y.mean()
        return Columns(scaled), Losses(Columns(scaled), y, True, gram, linear)


@dataclass(frozen=True, eq=False)
class Losses:
    """The losses of one set of training rows."""

    columns: Columns
    targets: np.ndarray
    is_quadratic: bool
    gram: np.ndarray | None = None
    linear: np.ndarray | None = None

    def each(self, rho: float) -> Iterator[Loss]:
        """One for each target."""
        if self.gram is None or self.linear is None:
            for y in self.targets.T:
                yield RowLoss(self.columns, y, rho, is_quadratic=self.is_quadratic)
        else:
            every = np.arange(len(self.gram))
            yield GramLoss(self.columns.with_agreement(self.gram, every, rho), self.linear)
