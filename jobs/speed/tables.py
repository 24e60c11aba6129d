"""Tables shaped like real ones. Each function is a group of contests."""

from collections.abc import Iterator

from jobs.speed.contest import Contest
from jobs.speed.rows import FAISS, against_faiss
from jobs.synthetic import CLASS_TABLES, class_gaussians, correlated


def classes(scale: float) -> Iterator[Contest]:
    """One full-covariance Gaussian for each class of a real table."""
    n = int(2_000_000 * scale)
    for name in CLASS_TABLES:
        yield against_faiss(
            f"the classes of {name}, {n:,} rows", class_gaussians, name, n, target=1
        )


def separate(scale: float) -> Iterator[Contest]:
    """Ten correlated clusters, far apart."""
    for rows, d in ((2_000_000, 32), (3_000_000, 11), (300_000, 170)):
        n = int(rows * scale)
        yield against_faiss(f"correlated clusters, {n:,} × {d}", correlated, n, d, 10)


def _clusters(k: int, rows: int, scale: float) -> Contest:
    """A smaller scale takes clusters away once they are down to 100 rows each."""
    n = int(rows * scale)
    k = max(2, min(k, n // 100))
    return against_faiss(f"{k:,} clusters in {n:,} × 24", correlated, n, 24, k, peers=FAISS)


def many(scale: float) -> Iterator[Contest]:
    """Hundreds and thousands of correlated clusters."""
    for k in (100, 200, 700, 3000):
        yield _clusters(k, 500_000, scale)


def most(scale: float) -> Iterator[Contest]:
    """20,000 correlated clusters."""
    yield _clusters(20_000, 2_000_000, scale)
