"""Tables with known clusters, for scaling experiments."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Blobs:
    """Round Gaussian clusters in columns of different units, with cells hidden at random."""

    n_columns: int = 32
    n_clusters: int = 10
    missing: float = 0.25
    #: The standard deviation of the centres, in that of a cluster.
    spread: float = 4.0
    seed: int = 0

    def truth(self, n_rows: int, block: int = 0) -> np.ndarray:
        """Return the cluster of each row of a block."""
        return np.random.default_rng([self.seed, block, 1]).integers(self.n_clusters, size=n_rows)

    def rows(self, n_rows: int, block: int = 0) -> np.ndarray:
        """Return a float32 block of the table."""
        rng = np.random.default_rng(self.seed)
        centres = self.spread * rng.standard_normal((self.n_clusters, self.n_columns), np.float32)
        units = np.asarray(10 ** rng.uniform(-2, 3, self.n_columns), np.float32)
        rng = np.random.default_rng([self.seed, block, 2])
        values = rng.standard_normal((n_rows, self.n_columns), np.float32)
        values += centres[self.truth(n_rows, block)]
        values *= units
        values[rng.random(values.shape, np.float32) < self.missing] = np.nan
        return values
