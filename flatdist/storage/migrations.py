"""Read what earlier releases stored, in today's formats."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from flatdist.errors import FlatdistError
from flatdist.storage.mixtures import unarchive
from flatdist.storage.records import Records, Scratch


def model_from_format_1(
    header: dict[str, Any], arrays: dict[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Rewrite a saved model so that it gives the same labels.

    Its categories were numbers that indicate levels, its ν was 6, and each row of `mixture` held a
    cluster, a size, a centre, the noise, and loadings padded with zeros.
    """
    features = []
    used = [
        c
        for c in header["columns"]
        if c["kind"] in ("measurement", "skewed", "ordinal", "category")
    ]
    for f, column in enumerate(used):
        n_levels = len(column["levels"]) if column["kind"] == "category" else 0
        features += [(f, level) for level in (range(n_levels) if n_levels > 2 else [n_levels - 1])]
    if arrays["columns"].min() < 0:
        raise ValueError("a column is out of range")
    columns, indicates = np.array(features)[arrays["columns"]].T
    packed, names = arrays["mixture"], arrays["names"]
    vectors = packed[:, 2:].reshape(len(packed), -1, len(columns))
    n_clusters, given = int((names >= 0).sum()), header["settings"]["n_clusters"] is not None
    changed = {
        "threshold": header["fence"],
        "structure": "given" if given else "separated" if n_clusters > 1 else "none",
        "next_label": n_clusters,
        "evidence": None,
    }
    return header | changed, arrays | {
        "columns": columns,
        "indicates": indicates,
        "coded": np.empty(0),
        "starts": np.zeros(1),
        "levels": np.empty(0),
        "label_map": names,
        "clusters": packed[:, 0],
        "sizes": packed[:, 1],
        "centres": vectors[:, 0],
        "noise": vectors[:, 1],
        "loadings": vectors[:, 2:],
        "ranks": (vectors[:, 2:].any(axis=2) * np.arange(1, vectors.shape[1] - 1)).max(
            axis=1, initial=0
        ),
        "log_levels": np.zeros((len(packed), 1)),
        "column_weights": np.ones(len(columns) + 1),
        "scalars": np.array([6, min(len(packed), 32), np.inf]),
    }


def mender_from_format_2(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Add what it did not look for, so that it gives the fills that it gave."""
    n = len(arrays["mend.whole"])
    return {**arrays, "mend.holes": np.zeros((2, n)), "mend.relations": np.empty((0, n + 1))}


def _is_format_1(records: Records) -> bool:
    return (records.noted("zarr.json") or {}).get("attributes", {}).get("flatdist_format") == 1


def job_for(records: Records, job: dict[str, Any], by_labels: bool) -> dict[str, Any]:
    """Return what must match the store's job. Format 1 audited some columns differently, and cut
    text files into other blocks, so where a saved model can tell the data `by_labels`, it does."""
    if not _is_format_1(records):
        return job
    unchecked = ("columns", "data") if by_labels and finished_pass(records) else ("columns",)
    return {name: own for name, own in job.items() if name not in unchecked}


def finished_pass(records: Records) -> Records | None:
    """Return the last pass of a format 1 run that finished. Any other run is searched afresh."""
    if (
        not _is_format_1(records)
        or (passes := set(records.names()) & {"labels-1", "labels-2"}) == set()
    ):
        return None
    owners = (records.noted(f"owners/{name}") or {} for name in (records / "owners").names())
    finished = any(owner.get("state") == "finished" for owner in owners)
    return records / max(passes) if finished and "pass-1" not in records.names() else None


def only_renumbers(first_pass: Records) -> bool:
    """Tell whether a run began under a release in which a previous model only lent its numbers."""
    if isinstance(first_pass, Scratch):
        return False
    header = json.loads(unarchive(first_pass.require("model"))["header"].tobytes())
    return header["flatdist_model"] == 2


def stored_predictions(records: Records, n_rows: int) -> np.ndarray:
    """Return a pass of format 1: (2, n) labels, before they were named by size, and confidence."""
    n_blocks = sum(name.startswith("block-") for name in records.names())
    blocks = [block for b in range(n_blocks) if (block := records.read(f"block-{b}")) is not None]
    if len(blocks) < n_blocks or sum(block.shape[1] for block in blocks) != n_rows:
        raise other_data(records)
    return np.hstack(blocks)


def other_data(records: Records) -> FlatdistError:
    return FlatdistError(
        f"The store {records} holds the labels of other data, or has lost some. Give a new store "
        "or output folder."
    )
