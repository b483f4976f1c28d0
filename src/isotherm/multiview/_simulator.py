"""Studies that resemble a pilot, with a known truth."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from isotherm.core import RandomState, as_seed, check_integer, check_number, suggest
from isotherm.inference import terms
from isotherm.multiview._marginals import Counts, Gaussian
from isotherm.multiview._mosaic import MosaicFactors
from isotherm.multiview._views import ViewEstimator, Views


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How a study measures its subjects, of whom half are treated.

    Attributes
    ----------
    assays
        The share of subjects who get each assay. By default all get all.
    depth
        Sequencing depth, as a multiple of the pilot's.
    n_visits, n_before
        Samples of each subject, and how many of them come before the treatment.
    repeatability
        The correlation of two visits of one subject.
    """

    assays: Mapping[Any, float] | None = None
    depth: float = 1.0
    n_visits: int = 1
    n_before: int = 0
    repeatability: float = 0.5

    def __post_init__(self) -> None:
        check_number("depth", self.depth, exclusive=True)
        check_integer("n_before", self.n_before, 0)
        check_integer("n_visits", self.n_visits, self.n_before + 1)
        check_number("repeatability", self.repeatability, 0, 1)
        for share in (self.assays or {}).values():
            check_number("An assay's share", share, 0, 1)

    def shares(self, names: Any) -> dict[Any, float]:
        """For each assay that is used."""
        given = dict.fromkeys(names, 1.0) if self.assays is None else self.assays
        if unknown := [name for name in given if name not in names]:
            raise ValueError(f"The pilot has no assay {unknown[0]!r}. {suggest(unknown[0], names)}")
        if not any(given.values()):
            raise ValueError("A plan needs at least one assay.")
        return {name: share for name, share in given.items() if share}


@dataclass(frozen=True, eq=False)
class Study:
    """A simulated study.

    Attributes
    ----------
    views
        A DataFrame for each assay, with the samples that have it. Counts are integers.
    samples
        Each sample's `subject`, `visit`, `arm` (1 if treated) and `dose` (1 once treated).
    effects
        For each assay, the true effect on each feature.
    """

    views: dict[Any, pd.DataFrame]
    samples: pd.DataFrame
    effects: dict[Any, pd.Series]


class Simulator(ViewEstimator):
    """Each feature's own distribution, joined by one Gaussian copula across the views.

    That is the design of scDesign (Sun et al. 2021). Views of whole numbers are negative binomial,
    and others Gaussian. The copula comes from `MosaicFactors`, so samples may lack views.

    Attributes
    ----------
    marginals_
        For each view, its features' `mean` and their `dispersion` or `sd`.

    Examples
    --------
    >>> pilot = np.random.default_rng(0).poisson(5, (30, 4))
    >>> Simulator().fit({"rna": pilot}).draw(10).views["rna"].shape
    (10, 4)
    """

    def __init__(self, n_components: int = 10, *, random_state: RandomState = 0) -> None:
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, views: Any, y: Any = None) -> Self:
        """Learn from a pilot. Differences between its conditions y, if any, are left out."""
        check_integer("n_components", self.n_components)
        views, rng = Views.of(views), np.random.default_rng(as_seed(self.random_state))
        groups = np.zeros(len(views), int)
        if y is not None:
            groups = terms.row_codes(terms.as_table(y, len(views), views.samples, "y"))
        self._marginals: dict[Any, Counts | Gaussian] = {}
        scores = {}
        for name, table in views.tables.items():
            own = np.unique(groups[views.rows[name]], return_inverse=True)[1]
            if views.gaps[name] is not None or len(own) < own.max(initial=0) + 4:
                raise ValueError(
                    f"The pilot's view {name!r} needs 3 more samples than conditions, and no NaN "
                    "within a sample."
                )
            values = table.to_array("Keep fewer features.").astype(float)
            is_counts = table.summary.is_whole and values.min() >= 0
            fitted = Counts.fit(values, own, rng) if is_counts else Gaussian.fit(values, own)
            self._marginals[name], scores[name] = (
                fitted[0],
                np.full((len(views), table.shape[1]), np.nan),
            )
            scores[name][views.rows[name]] = fitted[1]
        copula = MosaicFactors(min(self.n_components, len(views) // 3), min_variance=0).fit(scores)
        self._loadings = {}
        for name, loadings in copula.loadings_.items():
            lengths = np.sqrt((loadings**2).sum(axis=1) + copula.noise_sd_[name] ** 2).to_numpy()
            self._loadings[name] = loadings.to_numpy() / lengths.clip(1e-300)[:, None]
        self._remember(views)
        return self

    @property
    def marginals_(self) -> dict[Any, pd.DataFrame]:
        """For each view, its features' `mean` and their `dispersion` or `sd`."""
        found = {}
        for name, own in self._marginals.items():
            rest = (
                {"dispersion": own.dispersions} if isinstance(own, Counts) else {"sd": own.spreads}
            )
            found[name] = pd.DataFrame({"mean": own.means} | rest, self.features_[name])
        return found

    def draw(
        self,
        n_subjects: int,
        plan: Plan | None = None,
        *,
        effect: float = 0.0,
        share: float = 0.1,
        link: float = 1.0,
        random_state: RandomState = 0,
    ) -> Study:
        """A study in which a `share` of each view's features go up or down by `effect`.

        That is a log2 fold change for counts, and otherwise in standard deviations. `link`
        multiplies the correlations between views, so 0 makes them unrelated.
        """
        check_is_fitted(self)
        check_integer("n_subjects", n_subjects, 4)
        check_number("effect", effect)
        check_number("share", share, 0, 1)
        check_number("link", link, 0, 1)
        rng, plan = np.random.default_rng(as_seed(random_state)), plan or Plan()
        subject, visit = np.divmod(np.arange(n_subjects * plan.n_visits), plan.n_visits)
        dose = subject % 2 * (visit >= plan.n_before)
        samples = pd.DataFrame(
            {"subject": subject, "visit": visit, "arm": subject % 2, "dose": dose}
        )
        samples.index = "sample " + samples.index.astype(str)

        def normals(width: int) -> np.ndarray:
            own = rng.standard_normal((n_subjects, width))[subject]
            if plan.n_visits == 1:
                return own
            fresh = rng.standard_normal(own.shape)
            return np.sqrt(plan.repeatability) * own + np.sqrt(1 - plan.repeatability) * fresh

        shared = normals(next(iter(self._loadings.values())).shape[1])
        study = Study({}, samples, {})
        for name, part in plan.shares(self.features_).items():
            loadings, marginal = self._loadings[name], self._marginals[name]
            factors = np.sqrt(link) * shared + np.sqrt(1 - link) * normals(shared.shape[1])
            noise = np.sqrt((1 - (loadings**2).sum(axis=1)).clip(0))
            scores = factors @ loadings.T + noise * normals(len(noise))
            able = np.flatnonzero(
                marginal.means if isinstance(marginal, Counts) else marginal.spreads
            )
            moved = rng.choice(able, int(np.ceil(round(share * len(able), 9))), replace=False)
            effects = np.zeros(len(noise))
            effects[moved] = effect * rng.choice([-1, 1], len(moved))
            rows = subject < round(part * n_subjects)
            values = marginal.draw(scores[rows], np.outer(dose[rows], effects), plan.depth, rng)
            study.views[name] = pd.DataFrame(values, samples.index[rows], self.features_[name])
            study.effects[name] = pd.Series(effects, self.features_[name])
        return study

    def compare(self, views: Any) -> pd.DataFrame:
        """Each feature's mean, variance and share of zeros, in the pilot and in a simulated copy.

        `correlation` is Spearman's, with the feature before it.
        """
        views = self._new_views(views)
        drawn, found = self.draw(max(len(views), 200)).views, {}
        for name, table in views.tables.items():
            pilot = pd.DataFrame(table.to_array(), columns=self.features_[name])
            partner = np.roll(np.arange(pilot.shape[1]), 1)
            for source, own in (("pilot", pilot), ("simulated", drawn[name])):
                ranks = terms.standard(own.rank().to_numpy())
                columns = {"mean": own.mean(), "variance": own.var(), "zeros": own.eq(0).mean()}
                correlations = (ranks * ranks[:, partner]).mean(axis=0)
                found[name, source] = pd.DataFrame(columns).assign(correlation=correlations)
        sides = {
            name: pd.concat({k: found[name, k] for k in ("pilot", "simulated")}, axis=1)
            for name in views.tables
        }
        return pd.concat(sides, names=["view", "feature"])
