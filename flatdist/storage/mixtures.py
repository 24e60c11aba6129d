"""A mixture as plain arrays, and plain arrays as one NumPy archive."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np

from flatdist.mixture.mixture import Mixture
from flatdist.mixture.solver import Factors


def require(condition: Any) -> None:
    """Refuse stored arrays that contradict each other. Kernels do not check their bounds."""
    if not condition:
        raise ValueError("the arrays do not fit together")


def to_arrays(mixture: Mixture) -> dict[str, np.ndarray]:
    return {
        **mixture.factors._asdict(),
        "sizes": mixture.sizes,
        "log_levels": mixture.levels,
        "clusters": mixture.clusters,
        "column_weights": mixture.column_weights,
        "scalars": np.array([mixture.dof, mixture.n_candidates, mixture.reach]),
    }


def from_arrays(arrays: Mapping[str, np.ndarray]) -> Mixture:
    """Invert `to_arrays`, or raise ValueError."""
    names = ("centres", "noise", "loadings", "log_levels", "column_weights")
    centres, noise, loadings, levels, weights = floats = [
        np.ascontiguousarray(arrays[n], np.float32) for n in names
    ]
    ranks, clusters = (arrays[name].astype(np.int64) for name in ("ranks", "clusters"))
    (k, d), sizes, (dof, n_candidates, reach) = (
        centres.shape,
        arrays["sizes"].astype(float),
        arrays["scalars"],
    )
    require(k > 0 and all(np.isfinite(own).all() for own in (*floats, sizes, dof, n_candidates)))
    require(noise.shape == (k, d) and loadings.shape[::2] == (k, d) and loadings.ndim == 3)
    require(
        sizes.shape == ranks.shape == clusters.shape == (k,)
        and levels.ndim == 2
        and len(levels) == k
    )
    require(
        weights.shape == (d + levels.shape[1],) and (weights >= 0).all() and (levels <= 1e-6).all()
    )
    require((noise > 0).all() and (sizes > 0).all() and dof > 0 and n_candidates >= 1 and reach > 0)
    require(0 <= ranks.min() <= ranks.max() <= loadings.shape[1])
    require(np.array_equal(np.unique(clusters), np.arange(len(np.unique(clusters)))))
    factors = Factors(centres, noise, loadings, ranks)
    return Mixture(
        sizes, factors, levels, clusters, float(dof), weights, int(n_candidates), float(reach)
    )


def archive(arrays: Mapping[str, Any]) -> np.ndarray:
    """Return the bytes of an .npz file."""
    np.savez(file := BytesIO(), **arrays)
    return np.frombuffer(file.getbuffer(), np.uint8)


def unarchive(data: Any) -> dict[str, np.ndarray]:
    return dict(np.load(BytesIO(data), allow_pickle=False))


def pack(mixture: Mixture) -> np.ndarray:
    return archive(to_arrays(mixture))


def unpack(data: np.ndarray) -> Mixture:
    return from_arrays(unarchive(data))
