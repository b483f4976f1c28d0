"""How many subjects a study needs, by simulation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from isotherm.core import (
    RandomState,
    as_seed,
    check_choice,
    check_integer,
    check_number,
    imap,
    suggest,
    working,
)
from isotherm.multiview._analyses import ANALYSES, run_named
from isotherm.multiview._simulator import Plan, Simulator, Study


@dataclass(frozen=True, eq=False)
class Power:
    """The power of each design.

    Attributes
    ----------
    table
        For each plan and number of subjects: the `power`, its 95% Monte Carlo interval from `lower`
        to `upper`, and the false discovery rate `fdr` with its `fdr_se`.
    needed
        For each plan, the least `n_subjects` that reach the `target`, and their `cost`. It is NaN
        if the largest study that was tried falls short.
    """

    table: pd.DataFrame
    needed: pd.DataFrame
    target: float

    @property
    def best(self) -> pd.Series | None:
        """The cheapest row of `needed`, named after its plan; None if none reaches the target."""
        return (
            None
            if self.needed["cost"].isna().all()
            else self.needed.iloc[self.needed["cost"].argmin()]
        )

    def __repr__(self) -> str:
        verdict = f"No design reaches a power of {self.target:g}. Try more subjects."
        if (best := self.best) is not None:
            plan = f", with the plan {best.name!r}" * (len(self.needed) > 1)
            verdict = f"{best['n_subjects']:,.0f} subjects reach a power of {self.target:g}{plan}."
        return f"{self.table.dropna(axis=1, how='all').round(3)}\n{verdict}"


def power(
    pilot: Any,
    analysis: str | Callable[[Study], Any] = "features",
    *,
    n_subjects: Any = (12, 24, 48, 96, 192),
    plans: Plan | Mapping[Any, Plan] | None = None,
    effect: float = 1.0,
    share: float = 0.1,
    link: float = 1.0,
    alpha: float | None = None,
    target: float = 0.8,
    prices: Mapping[Any, Any] | None = None,
    n_repeats: int = 200,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
    verbose: bool | int | None = None,
) -> Power:
    """Run an analysis on many simulated studies, and find the cheapest that reaches a power.

    Parameters
    ----------
    pilot
        Views, or a fitted `Simulator`.
    analysis
        "features" (t-tests), "cca" (its permutation test), "prediction" (cooperative learning),
        "mirror" (`select_features`); or a function of a `Study`. That returns whether it succeeded,
        or a dict with a mask of discoveries for each view. Power is then the share of moved
        features that are found.
    n_subjects, plans
        The sizes to try, over both arms; and a `Plan`, or a dict of them by name.
    effect, share, link
        The truth; see `Simulator.draw`. State the effect: those seen in a pilot are inflated.
    alpha
        The level of a named analysis. By default the false discovery rate is 0.1 for "features" and
        0.2 for "mirror", and the other two test at 0.05.
    prices
        For a "subject", and for a sample of each assay: a number, or a function of the depth.
        Without them, the cost is the number of subjects.

    Examples
    --------
    >>> pilot = [np.random.default_rng(0).normal(size=(20, 1))]
    >>> result = power(pilot, n_subjects=[10, 100], effect=2, share=1, n_repeats=20)
    >>> float(result.table["power"].iloc[-1])
    1.0
    """
    check_integer("n_repeats", n_repeats, 2)
    check_number("target", target, 0, 1, exclusive=True)
    check_number("alpha", alpha, 0, 1, exclusive=True, also=[None])
    for size in (sizes := np.unique(n_subjects).tolist()):
        check_integer("n_subjects", size, 4)
    if not callable(analysis):
        check_choice("analysis", analysis, list(ANALYSES))
        analysis = partial(run_named, analysis, alpha)
    named = plans if isinstance(plans, Mapping) else {"all": plans or Plan()}
    seed, rows = as_seed(random_state), {}
    with working(n_jobs, verbose):
        source = pilot if isinstance(pilot, Simulator) else Simulator(random_state=seed).fit(pilot)
        costs = [_price(plan, source.features_, prices) for plan in named.values()]

        def outcome(plan: Plan, size: int, repeat: int) -> tuple[float, float]:
            rng = np.random.default_rng([seed, size, repeat])
            study = source.draw(size, plan, effect=effect, share=share, link=link, random_state=rng)
            return _judge(analysis(study), study, source.features_, share * bool(effect))

        for name, plan in named.items():
            for size in sizes:
                runs = imap(partial(outcome, plan, size), range(n_repeats), f"{size} subjects")
                rows[name, size] = _summary(*np.transpose(list(runs)))
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["plan", "n_subjects"])
    least = [
        _least(sizes, own, target) for own in table["power"].to_numpy().reshape(len(named), -1)
    ]
    needed = pd.DataFrame({"n_subjects": least, "cost": np.multiply(least, costs)}, list(named))
    return Power(table, needed.rename_axis("plan"), target)


def _price(plan: Plan, features: dict[Any, Any], prices: Mapping[Any, Any] | None) -> float:
    """Of one subject."""
    shares = plan.shares(features)
    if prices is None:
        return 1.0
    if unknown := [name for name in prices if name != "subject" and name not in features]:
        raise ValueError(f"The pilot has no assay {unknown[0]!r}. {suggest(unknown[0], features)}")
    total = prices.get("subject", 0)
    for name, share in shares.items():
        price: Any = prices.get(name)
        price = price(plan.depth) if callable(price) else price
        check_number(f"The price of {name!r}", price)
        total += plan.n_visits * share * price
    return float(total)


def _judge(found: Any, study: Study, features: dict[Any, Any], share: float) -> tuple[float, float]:
    """The success or the share found, and the share of discoveries that are false."""
    if isinstance(found, bool | np.bool_):
        return float(found), np.nan
    if not isinstance(found, Mapping) or not set(found) <= set(study.views):
        raise ValueError(
            "The analysis must return True or False, or a dict with a mask of discoveries for "
            f"each view, and returned a {type(found).__name__}."
        )
    n_true = n_found = n_moved = 0
    for name, own in features.items():
        if name not in found:  # an assay that is left out finds none of its moved features
            n_moved += int(np.ceil(share * len(own)))
            continue
        mask, is_moved = np.asarray(found[name]), study.effects[name].to_numpy() != 0
        if mask.dtype != bool or mask.shape != is_moved.shape:
            raise ValueError(f"The discoveries in {name!r} must be True or False for each feature.")
        n_true, n_found = n_true + (mask & is_moved).sum(), n_found + mask.sum()
        n_moved += is_moved.sum()
    return n_true / n_moved if n_moved else np.nan, (n_found - n_true) / max(n_found, 1)


def _summary(successes: np.ndarray, false_shares: np.ndarray) -> dict[str, float]:
    mean, n = successes.mean(), len(successes)
    margin = 1.96 * successes.std(ddof=1) / np.sqrt(n)
    lower, upper = np.clip([mean - margin, mean + margin], 0, 1)
    if np.isnan(false_shares).all():  # each run succeeded or failed
        lower, upper = stats.binomtest(int(successes.sum()), n).proportion_ci(method="wilson")
    false = {"fdr": false_shares.mean(), "fdr_se": false_shares.std(ddof=1) / np.sqrt(n)}
    return {"power": mean, "lower": lower, "upper": upper, **false}


def _least(sizes: list[int], powers: np.ndarray, target: float) -> float:
    """Where a monotone curve, straight in probits against √n, crosses the target."""
    curve = powers if np.isnan(powers).any() else optimize.isotonic_regression(powers).x
    if not curve[-1] >= target:
        return np.nan
    around = slice(max((first := int(np.argmax(curve >= target))) - 1, 0), first + 1)
    probits = special.ndtri(np.append(curve[around], target).clip(0.002, 0.998))
    root = np.interp(probits[-1], probits[:-1], np.sqrt(sizes[around]))
    return float(min(2 * np.ceil(root**2 / 2 - 1e-9), sizes[first]))
