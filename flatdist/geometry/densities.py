"""The six densities of the DeLi paper, as functions of a line's parameter t.

Each is a frozen `scipy.stats` distribution. The defaults suit a segment, where t runs from 0 to 1.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from flatdist.errors import FlatdistError


def _require_positive(density: str, **parameters: Any) -> None:
    for name, value in parameters.items():
        if not np.all(np.isfinite(value) & (np.asarray(value) > 0)):
            raise FlatdistError(f"The {density} density needs a positive {name}, not {value}.")


def uniform(a: Any = 0.0, b: Any = 1.0) -> Any:
    """1 / (b − a) between a and b: a cylinder."""
    _require_positive("uniform", width=b - a)
    return stats.uniform(a, b - a)


def normal(mean: Any = 0.5, variance: Any = 0.04) -> Any:
    """The normal density (μ, σ²): a spindle."""
    _require_positive("normal", variance=variance)
    return stats.norm(mean, np.sqrt(variance))


def ellipsoidal(a: Any = 0.0, b: Any = 1.0) -> Any:
    """8 √((t − a)(b − t)) / (π (b − a)²), half an ellipse between a and b: an ellipsoid."""
    _require_positive("ellipsoidal", width=b - a)
    return stats.semicircular((a + b) / 2, (b - a) / 2)


def gamma(shape: Any = 2.0, rate: Any = 8.0) -> Any:
    """The gamma density (α, λ): a drop, unbounded at t = 0 when the shape is below 1."""
    _require_positive("gamma", shape=shape, rate=rate)
    return stats.gamma(shape, scale=1 / rate)


def beta(a: Any = 2.0, b: Any = 2.0) -> Any:
    """The beta density (α₁, α₂), unbounded at an end whose parameter is below 1."""
    _require_positive("beta", a=a, b=b)
    return stats.beta(a, b)


def exponential(rate: Any = 4.0) -> Any:
    """The exponential density (λ): a horn that is widest at t = 0."""
    _require_positive("exponential", rate=rate)
    return stats.expon(scale=1 / rate)


NAMED: dict[str, Callable[[], Any]] = {
    "uniform": uniform,
    "normal": normal,
    "ellipsoidal": ellipsoidal,
    "gamma": gamma,
    "beta": beta,
    "exponential": exponential,
}
