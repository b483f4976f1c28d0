"""Families of maps from one site's values to another's, and the member with the least MMD."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from isotherm.inference._mmd import Clouds, Discrepancy

_STEPS, _HALVINGS = 200, 12
_GAP, _MOST_CELLS, _REACH = 0.05, 20_000, 10


@dataclass(frozen=True)
class Family:
    """`apply` maps points by a row of parameters for each sample, and `starts` suggests some."""

    apply: Callable[[np.ndarray, np.ndarray], np.ndarray]
    starts: Callable[[Clouds, Clouds], list[np.ndarray]]
    is_linear: bool = True

    @classmethod
    def of(cls, function: Callable[..., np.ndarray], identity: np.ndarray) -> Family:
        """From a map of one sample's rows."""

        def apply(points: np.ndarray, parameters: np.ndarray) -> np.ndarray:
            with np.errstate(all="ignore"):
                return np.array(list(map(function, points, parameters, strict=True)), float)

        return cls(apply, lambda x, _: [np.tile(identity, (len(x.points), 1))], False)

    def jacobian(self, points: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Samples by parameters by all coordinates."""
        steps = (1 if self.is_linear else 1e-7) * np.maximum(np.abs(parameters), 1)
        moved = [self.apply(points, parameters + steps * axis) for axis in np.eye(steps.shape[1])]
        changes = np.stack(moved, axis=1) - self.apply(points, parameters)[:, None]
        return changes.reshape(*steps.shape, -1) / steps[..., None]


def _robust(clouds: Clouds) -> tuple[np.ndarray, np.ndarray]:
    """Medians and interquartile ranges."""
    weights = np.broadcast_to(clouds.weights[..., None], clouds.points.shape)
    low, middle, high = np.quantile(
        clouds.points,
        [0.25 + 1e-9, 0.5 + 1e-9, 0.75 + 1e-9],
        1,
        weights=weights,
        method="inverted_cdf",
    )
    return middle, high - low


def _ratio(wanted: np.ndarray, given: np.ndarray, otherwise: np.ndarray | float) -> np.ndarray:
    is_known = (wanted > 1e-9 * wanted.max()) & (given > 1e-9 * given.max())
    return np.where(is_known, wanted / np.where(is_known, given, 1), otherwise)


def _shifts(x: Clouds, y: Clouds) -> list[np.ndarray]:
    return [y.center - x.center, _robust(y)[0] - _robust(x)[0]]


def _scales(x: Clouds, y: Clouds) -> list[np.ndarray]:
    (own, narrow), (theirs, wide) = _robust(x), _robust(y)
    plain = _ratio(y.spread, x.spread, 1)
    robust = _ratio(wide, narrow, plain)
    return [
        np.hstack([plain, y.center - plain * x.center]),
        np.hstack([robust, theirs - robust * own]),
    ]


def _scale(points: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    scales, shifts = np.split(parameters[:, None], 2, axis=2)
    return points * np.where(scales > 0, scales, np.nan) + shifts


def _mixings(x: Clouds, y: Clouds) -> list[np.ndarray]:
    def power(clouds: Clouds, exponent: float) -> np.ndarray:
        units = np.where(clouds.spread > 0, clouds.spread, 1)[:, None]
        scores = (clouds.points - clouds.center[:, None]) / units
        values, axes = np.linalg.eigh(scores.swapaxes(1, 2) * clouds.weights[:, None] @ scores)
        return (
            axes
            * values.clip(1e-6)[:, None] ** exponent
            @ axes.swapaxes(1, 2)
            * units ** (2 * exponent)
        )

    matrix = power(x, -0.5).swapaxes(1, 2) @ power(y, 0.5)
    shifts = y.center - (x.center[:, None] @ matrix)[:, 0]
    scales, robust = np.split(_scales(x, y)[1], 2, axis=1)
    options = (matrix, shifts), (scales[:, None] * np.eye(scales.shape[1]), robust)
    return [np.hstack([own.reshape(len(own), -1), shift]) for own, shift in options]


def _mix(points: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    d = points.shape[2]
    return points @ parameters[:, :-d].reshape(-1, d, d) + parameters[:, None, -d:]


FAMILIES = {
    "shift": Family(lambda points, shifts: points + shifts[:, None], _shifts),
    "scale_shift": Family(_scale, _scales),
    "affine": Family(_mix, _mixings),
}


class Matching:
    """Pairs of samples to match. Less `origin` and over `units`, the kernel's bandwidth is 1."""

    def __init__(
        self, family: Family, x: Clouds, y: Clouds, origin: np.ndarray, units: np.ndarray
    ) -> None:
        self.family, self.origin, self.units = family, origin, units
        self.starts = family.starts(x, y)
        slope = np.abs(family.apply(x.points[:1], self.starts[-1][:1]).std()) / x.points[0].std()
        self.x, y = x.binned(units[0] / (slope if slope > 0 else 1)), y.binned(units[0])
        self.discrepancy = Discrepancy(
            Clouds((y.points - origin) / units, y.weights), x.points.shape[1]
        )

    def measure(self, points: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The MMD² of some pairs with these source points, and its gradient in them."""
        moved = Clouds((points - self.origin) / self.units, self.x.weights[among])
        values, slopes = self.discrepancy(moved, among)
        return values, slopes / self.units

    def fit(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's best parameters from all the starts, and its MMD² there."""
        parameters, values = map(np.array, zip(*map(self.descend, self.starts), strict=True))
        best = values.argmin(axis=0), np.arange(values.shape[1])
        return parameters[best], values[best]

    def descend(self, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """BFGS on all pairs together, as a call of a library's for each would be all overhead."""
        family, x, at = self.family, self.x, start.copy()
        jacobian = family.jacobian(x.points, at)

        def evaluate(trial: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            own = jacobian[among] if family.is_linear else family.jacobian(x.points[among], trial)
            values, slopes = self.measure(family.apply(x.points[among], trial), among)
            return values, (own @ slopes.reshape(len(among), -1, 1))[..., 0]

        active, rates = np.arange(len(at)), np.ones(len(at))
        (values, slopes), inverse = evaluate(at, active), self._metric(jacobian)
        if not np.isfinite(slopes).all():
            raise ValueError("The family's function is not finite on these values.")
        for _ in range(_STEPS):
            steps = -rates[active, None] * (inverse[active] @ slopes[active, :, None])[..., 0]
            promised = -(steps * slopes[active]).sum(axis=1)
            is_open = (promised > 1e-7 * values[active] + 1e-13) & (rates[active] > 0.5**_HALVINGS)
            active, steps, promised = active[is_open], steps[is_open], promised[is_open]
            if not len(active):
                break
            new_values, new_slopes = evaluate(at[active] + steps, active)
            fell = new_values <= values[active] - 1e-4 * promised
            rates[active] = np.where(fell, 1, rates[active] / 2)
            moved = active[fell]
            inverse[moved] = _updated(inverse[moved], steps[fell], new_slopes[fell] - slopes[moved])
            at[moved] += steps[fell]
            values[moved], slopes[moved] = new_values[fell], new_slopes[fell]
        return at, values

    def _metric(self, jacobian: np.ndarray) -> np.ndarray:
        """Steps that move the points by alike amounts, whatever the parameters' units."""
        roots = np.sqrt(self.x.weights[..., None]) / self.units
        scaled = jacobian * roots.reshape(len(roots), 1, -1)
        norms = np.linalg.norm(scaled, axis=2, keepdims=True).clip(1e-150)
        gram = (scaled / norms) @ (scaled / norms).swapaxes(1, 2) + 1e-10 * np.eye(norms.shape[1])
        return 2 * np.linalg.inv(gram) / norms / norms.swapaxes(1, 2)

    def lower_bound(self, fitted: np.ndarray, least: float) -> tuple[float, np.ndarray]:
        """For one pair in one feature, a floor under the MMD², and the best parameters seen.

        It holds for scales up to 10 times the fitted one, and centres within 10 bandwidths of it.
        Branch and bound needs only that the MMD changes by no more than the points move.
        """
        x, has_scale = self.x[:1], len(fitted) == 2
        scale, center = fitted[0] if has_scale else 1, x.center[0, 0]
        offsets, middle = x.points[0] - center, scale * center + fitted[-1]
        slopes = np.array([x.weights[0] @ np.abs(offsets[:, 0]), 1]) / self.units[0]
        halves = np.array([has_scale * _REACH / 2 * scale, _REACH * self.units[0]])
        cells, best, floor, spent = np.array([[halves[0] or 1, middle]]), np.sqrt(least), np.inf, 0
        while len(cells):
            points = cells[:, None, :1] * offsets + cells[:, None, 1:]
            found = np.sqrt(self.measure(points, np.zeros(len(cells), int))[0])
            if found.min() < best:
                best, (scale, middle) = found.min(), cells[found.argmin()]
                fitted = np.array([scale, middle - scale * center])[-len(fitted) :]
            bounds, spent = found - halves @ slopes, spent + len(cells)
            is_open = (bounds < (1 - _GAP) * best) & (spent < _MOST_CELLS) & (best > 1e-4)
            floor = min(floor, bounds[~is_open].min(initial=np.inf))
            halves[axis := np.argmax(halves * slopes)] /= 2
            cells = np.vstack(
                [cells[is_open] + sign * halves * np.eye(2)[axis] for sign in (-1, 1)]
            )
        return max(floor, 0) ** 2, fitted


def _updated(inverse: np.ndarray, steps: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """The inverse Hessians after a step. Where the function curves down, the next is longer."""
    curvature = (steps * changes).sum(axis=1)[:, None, None]
    shares = steps[..., None] / np.where(curvature > 0, curvature, np.inf)
    turn = np.eye(steps.shape[1]) - shares * changes[:, None]
    found = turn @ inverse @ turn.swapaxes(1, 2) + shares * steps[:, None]
    return np.where(curvature > 0, found, 2 * inverse)
