"""Threads over blocks of work, with progress."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from numbers import Integral
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_verbose: ContextVar[bool | int | None] = ContextVar("verbose", default=None)
_team: ContextVar[ThreadPoolExecutor | None] = ContextVar("team", default=None)
_n_cores = cache(joblib.cpu_count)
_thread_pools = cache(ThreadpoolController)


class _BlasLimit:
    """Holds BLAS to few threads while any caller needs it, then restores the user's setting.

    The setting belongs to the process, so overlapping callers must share one record of it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: list[int] = []
        self._original: Any = None

    @contextmanager
    def __call__(self, threads: int) -> Iterator[None]:
        with self._lock:
            self._requests.append(threads)
            limiter = _thread_pools().limit(limits=min(self._requests), user_api="blas")
            if len(self._requests) == 1:
                self._original = limiter
        try:
            yield
        finally:
            with self._lock:
                self._requests.remove(threads)
                if self._requests:
                    _thread_pools().limit(limits=min(self._requests), user_api="blas")
                else:
                    self._original.restore_original_limits()


limit_blas = _BlasLimit()


@contextmanager
def working(n_jobs: int | None = None, verbose: bool | int | None = None) -> Iterator[None]:
    """Set the threads and progress display for the work inside; None keeps the outer setting.

    At the outermost level that is all cores, and progress only on a terminal.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(
            f"n_jobs must be a non-zero integer, or None for all cores, not {n_jobs!r}."
        )
    threads = _threads.get()
    if n_jobs is not None:
        threads = int(n_jobs) if n_jobs > 0 else max(1, _n_cores() + 1 + int(n_jobs))
    outer = _threads.set(threads), _verbose.set(_verbose.get() if verbose is None else verbose)
    try:
        with limit_blas(threads) if threads else nullcontext():
            yield
    finally:
        _threads.reset(outer[0])
        _verbose.reset(outer[1])


@contextmanager
def single_openmp_thread() -> Iterator[None]:
    """For scikit-learn's small jobs, whose own threads ignore `n_jobs` and mostly wait."""
    with limit_blas(1), _thread_pools().limit(limits=1, user_api="openmp"):
        yield


def n_threads() -> int:
    """How many threads the work here may use."""
    return _threads.get() or _n_cores()


def blocks(n: int, size: int) -> list[slice]:
    """Split range(n) into an even number of equal slices of at most `size`, or leave it whole.

    The split ignores the number of threads, so that sums over blocks do too.
    """
    count = max(1, -(-n // max(1, size)))
    if 1 < count < n:
        count += count % 2
    return [slice(*edges) for edges in pairwise(n * i // count for i in range(count + 1))]


def imap[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], label: str | None = None
) -> Iterator[Result]:
    """Yield function(item) in order, computed on threads. A label turns on the progress bar."""
    results = _in_threads(function, items)
    return results if label is None else progress(results, label, len(items))


def progress[Item](items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, with a bar if `working` is verbose, or if it takes long on a terminal."""
    verbose = _verbose.get()
    if verbose is None:
        return iter(tqdm(items, label, total, leave=False, disable=None, delay=0.5))
    return iter(tqdm(items, label, total) if verbose else items)


def each[Item](
    function: Callable[[Item], object], items: Sequence[Item], label: str | None = None
) -> None:
    """Run `imap` for its effects."""
    deque(imap(function, items, label), maxlen=0)


@contextmanager
def team() -> Iterator[None]:
    """Keep threads waiting for a loop of short `together` calls, too brief to start their own."""
    helpers = n_threads() - 1
    if _team.get() is not None or not helpers:
        yield
        return
    with limit_blas(1), ThreadPoolExecutor(helpers, initializer=_work_alone) as pool:
        outer = _team.set(pool)
        try:
            yield
        finally:
            _team.reset(outer)


def together[Item](function: Callable[[Item], object], items: Sequence[Item]) -> None:
    """`each` for items of equal work. Within `team`, this thread takes its share of them too."""
    if (pool := _team.get()) is None:
        each(function, items)
        return
    shares = min(n_threads(), len(items))
    others = [pool.submit(deque, map(function, items[i::shares]), 0) for i in range(1, shares)]
    deque(map(function, items[::shares]), 0)
    for other in others:
        other.result()


def _work_alone() -> None:
    _threads.set(1)
    _verbose.set(False)


def _in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    threads = min(n_threads(), len(items))
    if threads <= 1:
        yield from map(function, items)
        return
    with limit_blas(1):
        pool = ThreadPoolExecutor(threads, initializer=_work_alone)
        # Few tasks wait at a time, which bounds memory and lets Ctrl-C act promptly.
        waiting: deque[Future[Result]] = deque()
        try:
            for item in items:
                waiting.append(pool.submit(function, item))
                if len(waiting) > 2 * threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
