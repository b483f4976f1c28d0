"""An ensemble of small networks, for many features and few subjects."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

from isotherm.core import (
    RandomState,
    as_labels,
    check_choice,
    check_integer,
    check_memory,
    check_number,
    examples,
    panels,
    progress,
    suggest,
    working,
)
from isotherm.multiview import ViewEstimator, Views
from isotherm.neural._combination import combine
from isotherm.neural._members import Lessons, Stack, fit_stack, outputs
from isotherm.neural._model import Neural
from isotherm.neural._network import arrays, new_network, tensors
from isotherm.neural._rows import Scaling, row_keys

_STACK = {"cpu": 2**20, "gpu": 2**26}  # weights, which on a processor should stay in its cache
_HEIGHT = 1024
_FIRST_SCALE = 0.3  # few subjects cannot unlearn what random first weights add


class RandomizedNetworks(Neural, ClassifierMixin, ViewEstimator):
    """A marker that tells cases from controls, with which to enrich a trial (Ithapu et al. 2015).

    Each view's features are dealt into random blocks. Small networks learn from each block, and
    their out-of-fold outputs are combined. Compare it with a linear model, which is often better.

    Parameters
    ----------
    method
        "rdr" trains with dropout. "rda" first trains each layer as a denoising autoencoder.
    control
        The label of those not at risk, by default the first. The marker is high for the other.
    combination
        "ridge" regresses the labels on the outputs. "min_variance" makes each output unbiased, and
        takes the weights with the least variance.
    block_size, rates, hidden_layer_sizes
        The most features in a block, which gets a network for each rate of noise; their widths.
    cv
        The number of folds. Each network has a copy for each pair of folds left out.
    learning_rate, batch_size, max_iter, device
        Adam's step, the subjects in a step, and the number of steps. "auto" is CUDA if present.

    Attributes
    ----------
    marker_, auc_
        Each subject's marker from networks and weights that never saw its label, ready for
        `inference.enrichment_table`; and its area under the ROC curve.
    learners_
        A row a network: its `view`, `block`, `rate` and `weight` in the marker.
    blocks_
        For each view, each feature's block, or -1 if it is constant.

    Examples
    --------
    >>> y = np.arange(60) % 2
    >>> X = np.random.default_rng(0).normal(size=(60, 300)) + 0.4 * y[:, None]
    >>> RandomizedNetworks().fit(X, y).auc_ > 0.95
    True
    """

    def __init__(
        self,
        method: str = "rdr",
        *,
        control: Any = None,
        combination: str = "ridge",
        block_size: int = 256,
        rates: Any = (0.1, 0.2, 0.3, 0.5),
        hidden_layer_sizes: Any = (32, 16),
        cv: int = 4,
        learning_rate: float = 0.01,
        batch_size: int = 32,
        max_iter: int = 100,
        device: Any = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.method = method
        self.control = control
        self.combination = combination
        self.block_size = block_size
        self.rates = rates
        self.hidden_layer_sizes = hidden_layer_sizes
        self.cv = cv
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, *, groups: Any = None) -> RandomizedNetworks:
        """Learn from a table, or a dict or MuData of views, and two classes.

        If a subject has several rows, name the subjects in `groups`, so that they share a fold.
        """
        rng = self._check_settings()
        with self._running() as device:
            views = Views.of(_as_views(X))
            tables = views.complete()
            classes, case, is_case = self._classes(y, views)
            # Subjects are sorted by their values, so that their order changes nothing.
            keys = row_keys(tables)
            order = np.argsort(keys, kind="stable")
            subjects = (
                keys
                if groups is None
                else as_labels(groups, len(keys), views.samples, "groups").codes
            )
            is_case, folds = is_case[order], _folds(is_case[order], subjects[order], self.cv, rng)
            left_out = np.array([np.isin(folds, pair) for pair in combinations(range(self.cv), 2)])
            stacks = self._deal(views, len(left_out), rng, device)
            widest = max(stack.features.shape[1] for stack in stacks)
            lessons = Lessons.draw(
                is_case,
                ~left_out,
                [widest, *self.hidden_layer_sizes],
                self.rates,
                (self.max_iter, self.batch_size),
                rng,
                device,
                learning_rate=self.learning_rate,
                pretrains=self.method == "rda",
            )
            found = []
            for stack in progress(stacks, "Networks"):
                values = stack.read(views.tables[stack.view], device)[:, order]
                sizes = [values.shape[2], *self.hidden_layer_sizes, 1]
                network = new_network(sizes, rng, device, [len(values) * len(self.rates)])
                network[0] *= _FIRST_SCALE
                with working(verbose=False):
                    network = fit_stack(network, values, lessons)
                stack.networks = arrays(network)
                found += arrays([outputs(network, values).view(-1, *left_out.shape)])
            guesses = np.concatenate(found)
            weights, intercept = self._combined(guesses, is_case, left_out)
            marker = self._out_of_fold(guesses, is_case, left_out, folds)
        self._stacks, self._intercept, self._case = stacks, intercept, case
        self.classes_, self.auc_ = classes, float(roc_auc_score(is_case, marker))
        self.marker_ = _beside(views, marker[np.argsort(order)])
        self._remember(views)
        self._describe(weights)
        return self

    def marker(self, X: Any) -> Any:
        """For new subjects: 0 stands for a control and 1 for a case, however common each is."""
        views = self._new_views(_as_views(X))
        if lacking := [name for name in self.features_ if name not in views.tables]:
            raise ValueError(
                f"The marker needs every view of the fit, and lacks {examples(lacking)}."
            )
        views.complete()
        found = np.full(len(views), self._intercept, float)
        with self._running() as device:
            for stack in self._stacks:
                values = stack.read(views.tables[stack.view], device)
                networks = tensors(stack.networks, device)
                for rows in panels(len(views), _HEIGHT):
                    (guesses,) = arrays([outputs(networks, values[:, rows])])
                    by_learner = guesses.reshape(len(stack.weights), -1, guesses.shape[-1])
                    found[rows] += stack.weights @ by_learner.mean(axis=1)
        return _beside(views, found)

    def decision_function(self, X: Any) -> np.ndarray:
        """The marker as scikit-learn wants it: positive for the second of `classes_`."""
        return (np.asarray(self.marker(X)) - 0.5) * (1 if self._case else -1)

    def predict(self, X: Any) -> np.ndarray:
        """The nearer class."""
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(int)]

    def score(self, X: Any, y: Any) -> float:
        """Accuracy, with y matched by name."""
        views = self._new_views(_as_views(X))
        labels = as_labels(y, len(views), views.samples, "y")
        return float(np.mean(self.predict(views) == np.asarray(labels)))

    def _check_settings(self) -> np.random.Generator:
        check_choice("method", self.method, ["rda", "rdr"])
        check_choice("combination", self.combination, ["ridge", "min_variance"])
        check_integer("block_size", self.block_size)
        check_integer("cv", self.cv, 3)
        if np.ndim(self.rates) != 1 or not len(self.rates):
            raise ValueError(f"rates must list shares, such as (0.1, 0.5), not {self.rates!r}.")
        for rate in self.rates:
            check_number("Each of rates", rate, 0, 0.95)
        return self._check_training()

    def _classes(self, y: Any, views: Views) -> tuple[np.ndarray, int, np.ndarray]:
        """Both classes in order, which of them is at risk, and who is."""
        labels = as_labels(y, len(views), views.samples, "y")
        if len(names := labels.categories) != 2:
            raise ValueError(f"y must have 2 classes, but has {len(names)}: {examples(names)}.")
        control = names[0] if self.control is None else self.control
        if control not in names:
            raise ValueError(f"There is no control {control!r} in y. {suggest(control, names)}")
        classes = np.sort(names.to_numpy())
        return classes, int(classes[0] == control), np.asarray(labels != control, int)

    def _deal(
        self, views: Views, n_copies: int, rng: np.random.Generator, device: torch.device
    ) -> list[Stack]:
        """Each view's features that vary, in random blocks of equal size."""
        each = len(self.rates) * n_copies * max([1, *self.hidden_layer_sizes[:1]])
        n_features = sum(table.shape[1] for table in views.tables.values())
        check_memory(4 * each * n_features, f"Networks for {n_features:,} features", "Pass fewer.")
        stacks = []
        for name, table in views.tables.items():
            scaling = Scaling.of(table, each=True)
            features = rng.permutation(np.flatnonzero(scaling.spread))
            n_blocks = -(-len(features) // self.block_size)
            padding = np.full(-len(features) % n_blocks, -1)
            dealt = np.append(features, padding).reshape(-1, n_blocks).T
            most = _STACK["cpu" if device.type == "cpu" else "gpu"] // (each * dealt.shape[1])
            for span in panels(n_blocks, max(1, most)):
                own = dealt[span]
                factors = np.where(
                    own < 0, 0, 1 / scaling.spread[np.where(own < 0, features[0], own)]
                )
                stacks.append(Stack(name, own, scaling.mean[own], factors))
        return stacks

    def _combined(self, guesses: np.ndarray, y: np.ndarray, left_out: np.ndarray) -> Any:
        """Of learners x copies x subjects, a subject's outputs from the copies that left it out."""
        unseen = np.einsum("lcs,cs->sl", guesses, left_out / left_out.sum(axis=0))
        return combine(unseen, y, self.combination)

    def _out_of_fold(
        self, guesses: np.ndarray, y: np.ndarray, left_out: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        """The whole procedure again for each fold, with the copies that never saw that fold.

        Copies that leave out one fold would not do: the weights would learn its labels from them.
        """
        marker = np.empty(len(y))
        for is_held in (folds == fold for fold in range(self.cv)):
            is_blind = left_out[:, is_held].all(axis=1)
            own = guesses[:, is_blind]
            weights, intercept = self._combined(
                own[..., ~is_held], y[~is_held], left_out[is_blind][:, ~is_held]
            )
            marker[is_held] = weights @ own[..., is_held].mean(axis=1) + intercept
        return marker

    def _describe(self, weights: np.ndarray) -> None:
        """Hand the weights to the stacks, and tabulate them."""
        self.blocks_ = {
            k: pd.Series(-1, names, name="block") for k, names in self.features_.items()
        }
        learners: list[tuple[Any, int, float]] = []
        counts = dict.fromkeys(self.features_, 0)
        for stack in self._stacks:
            first = len(learners)
            for features in stack.features:
                self.blocks_[stack.view].iloc[features[features >= 0]] = counts[stack.view]
                learners += [(stack.view, counts[stack.view], rate) for rate in self.rates]
                counts[stack.view] += 1
            stack.weights = weights[first : len(learners)]
        self.learners_ = pd.DataFrame(learners, columns=["view", "block", "rate"]).assign(
            weight=weights
        )


def _as_views(X: Any) -> Any:
    """One table is one view."""
    is_listed = isinstance(X, list | tuple) and any(len(getattr(x, "shape", ())) == 2 for x in X)
    is_split = isinstance(X, pd.DataFrame) and X.columns.nlevels == 2
    is_mudata = isinstance(getattr(X, "mod", None), Mapping)
    return X if is_listed or is_split or is_mudata or isinstance(X, Mapping | Views) else {"X": X}


def _folds(y: np.ndarray, subjects: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold. Every fold has both classes."""
    folds = np.zeros(len(y), int)
    fewest = min(len(np.unique(subjects[y == kind])) for kind in (0, 1))
    if fewest >= count:
        splitter = StratifiedGroupKFold(count, shuffle=True, random_state=int(rng.integers(2**31)))
        for fold, (_, rows) in enumerate(splitter.split(y, y, subjects)):
            folds[rows] = fold
    if len(np.unique(2 * folds + y)) < 2 * count:
        raise ValueError(
            f"Each of cv={count} folds needs subjects of both classes, and one class has {fewest}."
        )
    return folds


def _beside(views: Views, marker: np.ndarray) -> Any:
    return marker if views.samples is None else pd.Series(marker, views.samples, name="marker")
