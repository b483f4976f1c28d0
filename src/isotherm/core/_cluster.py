"""Blocks of work on this machine's threads or, given a client, on the workers of a Dask cluster."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from isotherm.core._work import imap, progress, working

_TERMS = 8
# What all tasks share goes in the graph, from which the scheduler restores it if a worker dies.
_LARGE_GRAPHS = {"distributed.admin.large-graph-warning-threshold": "1 PB"}


@dataclass(frozen=True, eq=False)
class Deferred:
    """A value that is made where it is needed. `needs` are Dask objects, which `make` is given."""

    make: Callable[..., Any]
    needs: tuple[Any, ...] = ()

    @classmethod
    def joined(cls, parts: Sequence[Deferred], join: Callable[[list[Any]], Any]) -> Deferred:
        """join(values of the parts), or the only part."""
        if len(parts) == 1:
            return parts[0]
        makers = [(part.make, len(part.needs)) for part in parts]
        return cls(partial(_join, join, makers), tuple(x for part in parts for x in part.needs))

    def then(self, step: Callable[..., Any], *arguments: Any) -> Deferred:
        """step(value, *arguments)."""
        return Deferred(partial(_follow, self.make, step, arguments), self.needs)


def current_client() -> Any:
    """The `distributed.Client` in use, if there is one."""
    try:
        return sys.modules["distributed"].Client.current()
    except KeyError, ValueError:
        return None


def evaluate[Result](
    function: Callable[..., Result],
    arguments: Sequence[Deferred],
    client: Any = None,
    label: str | None = None,
) -> Iterator[Result]:
    """Yield function(*each tuple of arguments) in order.

    For a cluster, functions must be importable, or methods or partials of such. Each worker gets
    `function` once, so that is the place for large arrays.
    """
    if client is None:
        return imap(partial(_here, function), arguments, label)
    return _gather(_tasks(function, arguments, client), client, label)


def add_up(
    function: Callable[..., Any],
    arguments: Sequence[Deferred],
    client: Any = None,
    label: str | None = None,
) -> Any:
    """The sum of `evaluate`'s arrays, of which the client sees only partial sums."""
    if client is None:
        return ordered_sum(evaluate(function, arguments, None, label))
    from dask import delayed

    tasks = _tasks(function, arguments, client)
    sums = [delayed(_sum)(tasks[i : i + _TERMS]) for i in range(0, len(tasks), _TERMS)]
    return _sum(_gather(sums, client, label))


def ordered_sum(terms: Iterable[Any]) -> Any:
    """A sum that rounds exactly as a cluster's does."""
    rest = iter(terms)
    return _sum(_sum(islice(rest, _TERMS - 1), first) for first in rest)


def persist(
    function: Callable[..., list[Any]], arguments: Sequence[Deferred], count: int, client: Any
) -> list[list[Any]]:
    """`evaluate` for `count` results each, which stay on the workers for later tasks to need."""
    parts = [task[i] for task in _tasks(function, arguments, client) for i in range(count)]
    with _large_graphs():
        parts = list(client.persist(parts))
    return [parts[i : i + count] for i in range(0, len(parts), count)]


def _tasks(function: Callable[..., Any], arguments: Sequence[Deferred], client: Any) -> list[Any]:
    from dask import delayed

    with _large_graphs():
        shared = client.submit(partial(partial, function), pure=False)
    return [delayed(_on_worker)(shared, each.make, *each.needs) for each in arguments]


def _gather(tasks: list[Any], client: Any, label: str | None) -> Iterator[Any]:
    with _large_graphs():
        futures = client.compute(tasks)[::-1]
    for _ in tasks if label is None else progress(tasks, label):
        yield futures.pop().result()  # dropping a future frees the worker's copy


def _large_graphs() -> Any:
    import dask

    return dask.config.set(_LARGE_GRAPHS)


def _here[Result](function: Callable[..., Result], arguments: Deferred) -> Result:
    needed = (need.compute(scheduler="synchronous") for need in arguments.needs)
    return function(*arguments.make(*needed))


def _on_worker[Result](
    function: Callable[..., Result], make: Callable[..., Any], *needed: Any
) -> Result:
    with working(n_jobs=1, verbose=False):  # Dask runs a task on each of the worker's threads
        return function(*make(*needed))


def _sum(terms: Iterable[Any], first: Any = None) -> Any:
    rest = iter(terms)
    total = (next(rest) if first is None else first).copy()
    for term in rest:
        total += term
    return total


def _follow(make: Callable[..., Any], step: Callable[..., Any], extra: Any, *needed: Any) -> Any:
    return step(make(*needed), *extra)


def _join(join: Callable[[list[Any]], Any], makers: list[Any], *needed: Any) -> Any:
    rest = iter(needed)
    return join([make(*islice(rest, count)) for make, count in makers])
