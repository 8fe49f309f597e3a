"""Compiling numeric kernels."""

from collections.abc import Callable
from typing import Any, cast

import numba


def compile_kernel[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Return `numba.njit` with `options`, and with a cache if a directory for it is writable."""

    def decorate(function: F) -> F:
        try:
            return cast(F, numba.njit(cache=True, **options)(function))
        except RuntimeError:
            return cast(F, numba.njit(**options)(function))

    return decorate
