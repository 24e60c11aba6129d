"""Cluster tables larger than memory: `python -m jobs.out_of_core FOLDER [--rows N]`.

Writes 32 float32 columns as Zarr, and a fifth of the rows as Parquet, each also at a tenth of the
size. Two workers of 1.5 GB cluster them. FOLDER needs 130 bytes a row, and is emptied again.
"""

import argparse
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

import pandas as pd
import psutil
import zarr
from distributed import get_task_stream
from sklearn.metrics import adjusted_rand_score

from flatdist.cli.job import Job, run_job
from flatdist.cli.submit import Place, connected
from flatdist.dashboard.blobs import Blobs
from flatdist.execution.scheduler import compute
from flatdist.execution.table import task

BLOCK_ROWS = 250_000
BLOBS = Blobs()


def _write_block(target: zarr.Array | Path, block: int, step: int) -> None:
    rows = BLOBS.rows(step, block)
    if isinstance(target, Path):
        pd.DataFrame(rows).add_prefix("x").to_parquet(target / f"{block:06}.parquet")
    else:
        target[block * step : (block + 1) * step] = rows


def measure(folder: Path, kind: str, n_rows: int) -> dict[str, object]:
    """Write a table, cluster it on a fresh cluster, and say what that took."""
    path, step = folder / f"table.{kind}", min(BLOCK_ROWS, n_rows // 2)
    if kind == "zarr":
        shape, chunks = (n_rows // step * step, 32), (step, 32)
        target = zarr.create_array(path, shape=shape, chunks=chunks, dtype="f4", compressors=None)
    else:
        (target := path).mkdir()
    compute(task("write", _write_block, target, block, step) for block in range(n_rows // step))
    options = {"threads_per_worker": 1, "memory_limit": "1.5GB"}
    with connected(Place(workers=2, options=options)) as client, get_task_stream() as stream:
        workers = list(map(psutil.Process, client.run(lambda: psutil.Process().pid).values()))
        peaks, over = Counter[str](), Event()

        def watch() -> None:
            while not over.wait(0.1):
                now = {"client MB": [psutil.Process()], "worker MB": workers}
                peaks.__ior__(
                    {k: max(p.memory_info().rss for p in v) // 10**6 for k, v in now.items()}
                )

        (watcher := Thread(target=watch)).start()
        start = time.perf_counter()
        try:
            summary = run_job(Job(str(path), str(folder / "out")))
        finally:
            over.set()
            watcher.join()
        seconds = time.perf_counter() - start
    busy = sum(s["stop"] - s["start"] for t in stream.data for s in t["startstops"])
    out = folder / "out" / f"labels.{kind}"
    labels = (
        zarr.open(out)["cluster"]
        if kind == "zarr"
        else pd.read_parquet(min(out.iterdir()))["cluster"]
    )
    return {
        "format": kind,
        "rows": summary["n_rows"],
        "seconds": round(seconds, 1),
        "in tasks": round(busy, 1),
        **peaks,
        "tasks": len(stream.data),
        "ARI": round(adjusted_rand_score(BLOBS.truth(step), labels[:step]), 4),
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=100_000_000)
    options = parser.parse_args(arguments)
    results = []
    for kind, divisor in (("zarr", 10), ("zarr", 1), ("parquet", 50), ("parquet", 5)):
        with TemporaryDirectory(dir=options.folder) as folder:
            results.append(measure(Path(folder), kind, options.rows // divisor))
    print(pd.DataFrame(results).to_string(index=False))


if __name__ == "__main__":
    main()
