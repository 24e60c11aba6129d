"""From a file to a labels file, as whole processes."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from flatdist.dashboard.blobs import Blobs
from jobs.speed.contest import Contest
from jobs.speed.rows import Given, ari

PEER = """
import sys
import faiss, numpy as np, polars as pl

X = pl.read_{kind}(sys.argv[1]).to_numpy()
some = X[:: 1 + len(X) // 20_000]
scaled = np.subtract(X, np.nanmean(some, axis=0), dtype=np.float32, order="C")
scaled *= np.float32(1 / np.nanstd(some, axis=0))
np.copyto(scaled, 0, where=np.isnan(scaled))
means = faiss.Kmeans(X.shape[1], {k}, nredo=3, seed=0, min_points_per_centroid=1)
means.train(scaled)
pl.DataFrame({{"cluster": means.index.search(scaled, 1)[1][:, 0]}}).write_{kind}(sys.argv[2])
"""
COPY = "import sys, polars; polars.read_csv(sys.argv[1]).write_csv(sys.argv[2])"
READ = "import sys, pandas; pandas.read_csv(sys.argv[1])"


@contextmanager
def _file(blobs: Blobs, n: int, kind: str, digits: int | None = None) -> Iterator[Given]:
    with TemporaryDirectory() as folder:
        path, rows = Path(folder, f"table.{kind}"), blobs.rows(n)
        rows = rows if digits is None else rows.round(digits)
        columns = pa.table({f"x{j}": pa.array(c, from_pandas=True) for j, c in enumerate(rows.T)})
        if kind == "csv":
            pyarrow.csv.write_csv(columns, path)
        else:
            pyarrow.parquet.write_table(columns, path)
        del columns, rows
        print(f"{path.stat().st_size / 1e6:,.1f} MB")
        yield Given(path, blobs.truth(n), blobs.n_clusters)


@contextmanager
def _clustered(blobs: Blobs, n: int) -> Iterator[Given]:
    with _file(blobs, n, "csv") as given:
        _python("-m", "flatdist", "cluster", given.X, "--out", given.X.with_name("run"))
        yield given


def _python(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)


def _cluster(given: Given) -> Path:
    out = mkdtemp(dir=given.X.parent)
    _python("-m", "flatdist", "cluster", given.X, "--out", out)
    return Path(out, f"labels{given.X.suffix}")


def _mend(given: Given) -> Path:
    (out := given.X.with_stem("mended")).unlink(missing_ok=True)
    _python("-m", "flatdist", "mend", given.X.with_name("run"), given.X, "--out", out)
    return out


def _peer(script: str, given: Given) -> Path:
    script = script.format(kind=given.X.suffix[1:], k=given.k)
    _python("-c", script, given.X, out := given.X.with_stem("peer"))
    return out


def _agreement(given: Given, labels: Path) -> float:
    """A peer that only reads gives no labels, and so has no quality."""
    if not labels.exists():
        return float("nan")
    return ari(given, getattr(pd, f"read_{labels.suffix[1:]}")(labels)["cluster"])


def _fullness(given: Given, table: Path) -> float:
    return pd.read_csv(table, nrows=10_000).notna().to_numpy().mean()


def contests(scale: float) -> Iterator[Contest]:
    n, peers = int(2_000_000 * scale), {"Polars, faiss": partial(_peer, PEER)}
    for kind in ("csv", "parquet"):
        make = partial(_file, Blobs(), n, kind)
        yield Contest(f"a {kind} file of {n:,} × 32", make, _cluster, peers, _agreement, target=1)
    make = partial(_file, Blobs(8, 3), 500, "csv")
    yield Contest("a small file of 500 × 8", make, _cluster, peers, _agreement, target=1)

    make, peers = partial(_clustered, Blobs(), n), {"Polars, copying": partial(_peer, COPY)}
    yield Contest(f"mend a csv file of {n:,} × 32", make, _mend, peers, _fullness, target=0.5)

    width, peers = max(32, int(20_000 * scale)), {"pandas, reading": partial(_peer, READ)}
    make = partial(_file, Blobs(width, 3), 300, "csv", 1)
    yield Contest(f"a csv file of 300 × {width:,}", make, _cluster, peers, _agreement, target=0.2)
