"""The end of the E-step: from distances to responsibilities, densities and outlier scores."""

from __future__ import annotations

from math import lgamma
from typing import NamedTuple

import numpy as np

from flatdist.geometry.jit import kernel
from flatdist.geometry.lanes import empty_lanes
from flatdist.geometry.simd import (
    LANES,
    bits,
    converted,
    exp,
    gather,
    load,
    load_some,
    log,
    maximum,
    numbered,
    splat,
    store,
    store_some,
    where,
)


def normal_deviates(distances: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Turn squared distances into normal deviates, by Wilson and Hilferty's approximation."""
    freedom = np.maximum(freedom, 1)
    variance = 2 / (9 * freedom)
    return (np.cbrt(distances / freedom) - 1 + variance) / np.sqrt(variance)


class Posterior(NamedTuple):
    """The E-step for n rows, each among C candidate components."""

    candidates: np.ndarray  #: (C, n), −1 for none
    responsibilities: np.ndarray  #: (C, n)
    distances: np.ndarray  #: (C, n), squared Mahalanobis
    freedom: np.ndarray  #: (n,), the known numbers
    log_density: np.ndarray  #: (n,)
    #: (n,), each row's likeliest component, its responsibility, and the squared distance from it
    likeliest: np.ndarray
    certainty: np.ndarray
    distance: np.ndarray

    @classmethod
    def of(
        cls,
        candidates: np.ndarray,
        distances: np.ndarray,
        volumes: np.ndarray,
        freedom: np.ndarray,
        sizes: np.ndarray,
        dof: float,
    ) -> Posterior:
        """Weigh t distributions with (C, n) log-determinants `volumes`, and (K,) sizes."""
        shares, likeliest, by_row = _weigh(candidates, distances, volumes, freedom, sizes, dof)
        return cls(candidates, shares, distances, freedom, by_row[0], likeliest, *by_row[1:])

    @property
    def outlier_scores(self) -> np.ndarray:
        """The distance from the likeliest component as a normal deviate."""
        return normal_deviates(self.distance, self.freedom)

    def beyond(self, score: float) -> np.ndarray:
        """Tell which rows' outlier scores pass this one."""
        return _beyond(self.distance, self.freedom, float(score))

    def amend(self, rows: np.ndarray, better: Posterior) -> None:
        """Overwrite some rows with the likeliest candidates that another E-step gave them."""
        n_slots = len(self.candidates)
        order = np.argsort(-better.responsibilities, axis=0, kind="stable")[:n_slots]
        for own, new, blank in zip(self, better, (-1, 0, 0), strict=False):
            own[: len(order), rows], own[len(order) :, rows] = (
                np.take_along_axis(new, order, 0),
                blank,
            )
        self.responsibilities[:, rows] /= self.responsibilities[:, rows].sum(axis=0)
        for own, new in zip(self[3:], better[3:], strict=True):
            own[rows] = new

    def by(self, groups: np.ndarray, n_groups: int) -> np.ndarray:
        """Add up the responsibilities by each component's group, −1 for none: (n, n_groups)."""
        n = self.candidates.shape[1]
        places = np.arange(n) * (n_groups + 1) + groups[self.candidates] + 1
        sums = np.bincount(places.ravel(), self.responsibilities.ravel(), n * (n_groups + 1))
        return sums.reshape(n, n_groups + 1)[:, 1:]


@kernel
def _beyond(distances: np.ndarray, freedom: np.ndarray, score: float) -> np.ndarray:
    """Invert `normal_deviates`, which saves the cube root."""
    found, one = np.empty(len(distances), np.bool_), np.float32(1)
    for i in range(len(found)):
        variance = np.float32(2 / 9) / max(freedom[i], one)
        root = one - variance + np.float32(score) * np.sqrt(variance)
        found[i] = distances[i] > max(freedom[i], one) * root * root * root
    return found


@kernel
def _weigh(
    candidates: np.ndarray,
    distances: np.ndarray,
    volumes: np.ndarray,
    freedom: np.ndarray,
    sizes: np.ndarray,
    dof: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the responsibilities, the likeliest components, and (3, n): the log-densities, and the
    likeliest's responsibilities and distances."""
    (n_slots, n), priors = candidates.shape, np.zeros(len(sizes) + 1, np.float32)
    shares, likeliest = np.empty((n_slots, n), np.float32), np.empty(n, np.int32)
    by_row, scores = np.empty((3, n), np.float32), empty_lanes(n_slots)
    places, whole, most = np.empty(LANES, np.int32), sizes.sum(), np.float32(0)
    for c in range(len(sizes)):
        priors[c + 1] = np.log(sizes[c] / whole)
    for known in freedom:
        most = max(most, known)
    norms = np.empty(int(most) + 2, np.float32)
    for j in range(len(norms)):
        norms[j] = lgamma((dof + j) / 2) - lgamma(dof / 2) - j / 2 * np.log(dof * np.pi)
    for start in range(0, n, LANES):
        count, n_used = n - start, 0
        free = where(numbered() < count, load_some(freedom, start, count), 0)
        best, chosen, nearest = splat(-1e30), splat(0), splat(0.0)
        for slot in range(n_slots):
            at = slot * n + start
            named = where(numbered() < count, load_some(candidates, at, count), -1)
            score = splat(-1e30)
            if bits(named > -1):
                store(places, 0, named)
                distance, n_used = load_some(distances, at, count), slot + 1
                cost = (free + dof) * log(distance * (1 / dof) + 1) + load_some(volumes, at, count)
                score = where(named > -1, gather(priors, 1, places, 0) - cost * 0.5, score)
                chosen = where(score > best, named, chosen)
                best, nearest = maximum(score, best), where(score > best, distance, nearest)
            store(scores, slot * LANES, score)
        odds = splat(1.0 if n_used == 1 else 0.0)
        for slot in range(n_used * (n_used > 1)):
            store(scores, slot * LANES, exp(load(scores, slot * LANES) - best))
            odds += load(scores, slot * LANES)
        certainty = splat(1.0) / odds
        for slot in range(n_slots):
            share = load(scores, slot * LANES) * certainty if n_used > 1 else certainty
            store_some(shares, slot * n + start, share if slot < n_used else splat(0.0), count)
        store(places, 0, converted(free + 0.5))
        store_some(by_row, start, best + log(odds) + gather(norms, 0, places, 0), count)
        store_some(by_row, n + start, certainty, count)
        store_some(by_row, 2 * n + start, nearest, count)
        store_some(likeliest, start, chosen, count)
    return shares, likeliest, by_row
