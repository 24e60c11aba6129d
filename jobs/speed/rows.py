"""What the contests on rows with gaps share: the input, flatdist's entry, and faiss told k."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score

from flatdist import FlatClustering
from jobs.speed.contest import Contest

#: faiss trains on 256 rows for each cluster. Up to this many clusters, restarts cost next to
#: nothing and often mend a bad start. With more, every start has some fault, so one is made.
FEW_CLUSTERS = 20
#: A block of this many cells stays in the processor's cache.
BLOCK_CELLS = 2**17


class Given(NamedTuple):
    X: Any
    truth: np.ndarray
    k: int


@contextmanager
def drawn(generator: Callable[..., tuple[Any, np.ndarray]], *arguments: Any) -> Iterator[Given]:
    X, truth = generator(*arguments)
    yield Given(X, truth, int(truth.max()) + 1)


def ari(given: Given, labels: Any) -> float:
    return adjusted_rand_score(given.truth, np.asarray(labels))


def ours(given: Given) -> np.ndarray:
    return np.asarray(FlatClustering().fit(given.X).labels_)


def filler(X: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that z-scores rows by a sample of X, and fills gaps with the mean."""
    some = X[:: 1 + len(X) // 20_000]
    mean, factor = np.nanmean(some, axis=0), np.float32(1 / np.nanstd(some, axis=0))

    def fill(rows: np.ndarray) -> np.ndarray:
        scaled = np.subtract(rows, mean, dtype=np.float32, order="C")
        scaled *= factor
        np.copyto(scaled, 0, where=np.isnan(scaled))
        return scaled

    return fill


def trained(filled: np.ndarray, k: int) -> Any:
    """Return the index of the centres that faiss's k-means finds."""
    import faiss

    starts = 10 if k <= FEW_CLUSTERS else 1
    means = faiss.Kmeans(
        filled.shape[1], k, niter=10, nredo=starts, seed=0, min_points_per_centroid=1
    )
    means.train(filled)
    return means.index


def nearest(index: Any, filled: np.ndarray) -> np.ndarray:
    return index.search(filled, 1)[1][:, 0]


def faiss_whole(given: Given) -> np.ndarray:
    filled = filler(given.X)(given.X)
    return nearest(trained(filled, given.k), filled)


def faiss_in_blocks(given: Given) -> np.ndarray:
    """Fill only the rows that faiss trains on, and then a block at a time, with no large copy."""
    X, fill = given.X, filler(given.X)
    index = trained(fill(X[: 256 * given.k]), given.k)
    blocks = np.array_split(X, 1 + X.size // BLOCK_CELLS)
    return np.concatenate([nearest(index, fill(block)) for block in blocks])


FAISS = {"NumPy fill, faiss": faiss_whole}
BOTH_FAISS = FAISS | {"the same in blocks": faiss_in_blocks}


def against_faiss(name: str, *recipe: Any, peers: Any = BOTH_FAISS, target: float = 2) -> Contest:
    """Return a contest on the table that `recipe`, a generator and its arguments, draws."""
    return Contest(name, partial(drawn, *recipe), ours, peers, ari, target)
