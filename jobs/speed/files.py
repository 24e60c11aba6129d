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
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.impute import {imputer}
from sklearn.preprocessing import scale

frame = pd.read_{kind}(sys.argv[1]{options})
filled = {imputer}().fit_transform(scale(frame.to_numpy()))
labels = KMeans({k}, n_init=1, random_state=0).fit_predict(filled)
pd.DataFrame({{"cluster": labels}}).to_{kind}(sys.argv[2], index=False)
"""


@contextmanager
def _file(blobs: Blobs, n: int, kind: str) -> Iterator[Given]:
    with TemporaryDirectory() as folder:
        path = Path(folder, f"table.{kind}")
        columns = pa.table(
            {f"x{j}": pa.array(c, from_pandas=True) for j, c in enumerate(blobs.rows(n).T)}
        )
        if kind == "csv":
            pyarrow.csv.write_csv(columns, path)
        else:
            pyarrow.parquet.write_table(columns, path)
        del columns
        print(f"{path.stat().st_size / 1e6:,.1f} MB")
        yield Given(path, blobs.truth(n), blobs.n_clusters)


def _ours(given: Given) -> Path:
    out = mkdtemp(dir=given.X.parent)
    command = [sys.executable, "-m", "flatdist", "cluster", given.X, "--out", out]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return Path(out, f"labels{given.X.suffix}")


def _peer(imputer: str, options: str, given: Given) -> Path:
    script = PEER.format(imputer=imputer, kind=given.X.suffix[1:], options=options, k=given.k)
    subprocess.run(
        [sys.executable, "-c", script, given.X, out := given.X.with_stem("peer")], check=True
    )
    return out


def _quality(given: Given, labels: Path) -> float:
    return ari(given, getattr(pd, f"read_{labels.suffix[1:]}")(labels)["cluster"])


def contests(scale: float) -> Iterator[Contest]:
    for kind, rows, options in (
        ("csv", 4_000_000, ', engine="pyarrow"'),
        ("parquet", 9_000_000, ""),
    ):
        peers = {"pandas, scikit-learn": partial(_peer, "SimpleImputer", options)}
        make = partial(_file, Blobs(), int(rows * scale), kind)
        yield Contest(f"a {kind} file of {int(rows * scale):,} × 32", make, _ours, peers, _quality)
    peers = {"pandas, KNNImputer, KMeans": partial(_peer, "KNNImputer", "")}
    make = partial(_file, Blobs(8, 3), 500, "csv")
    yield Contest("a small file of 500 × 8", make, _ours, peers, _quality, target=1)
