"""Independent pieces of compiled work, spread over the cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache

import jax
from threadpoolctl import ThreadpoolController


@cache
def accelerated() -> bool:
    return jax.default_backend() != "cpu"


def worker_count() -> int:
    """XLA runs most of a lens model on one core, so each core takes a call of its own."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(worker_count())


_libraries = cache(ThreadpoolController)


def without_blas_threads() -> AbstractContextManager:
    """For small products between compiled calls, whose cores BLAS's idle threads would keep busy."""
    return _libraries().limit(limits=1, user_api="blas")


def in_parallel[T, R](work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`work` must not itself call this function."""
    return list(_pool().map(work, items))
