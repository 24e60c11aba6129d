"""Folders of Parquet in which a log, and not the listing, says which files are the table."""

import re
from contextlib import suppress
from itertools import product
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from flatdist.errors import FlatdistError
from flatdist.io.binary import Member, read_members
from flatdist.io.source import Reading, Source

#: By format: the folder of its log, and a pattern for the files in that.
_LOGS = {
    "Delta": ("_delta_log", r"/_delta_log/"),
    "Hudi": (".hoodie", r"/\.hoodie/"),
    "Iceberg": ("metadata", r"/metadata/[^/]*\.metadata\.json"),
}
#: What a Delta table may ask of its readers, and still be read here.
_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint"),
    *("vacuumProtocolCheck", "variantType", "variantType-preview"),
}


def is_delta(files: AbstractFileSystem, folder: str) -> bool:
    return files.isdir(f"{folder}/_delta_log")


def refuse_lakes(files: AbstractFileSystem, base: str, paths: list[str]) -> None:
    """Refuse a folder or glob that is in such a table, or whose `paths` reach into one."""
    folders, paths = [base], list(paths)
    while re.search(r"./(data|[^/]*=[^/]*)$", folders[-1]):  # a partition, or Iceberg's files
        folders.append(folders[-1].rpartition("/")[0])
    for folder, (log, _) in product(filter(None, folders), _LOGS.values()):
        with suppress(PermissionError):  # of a user who may see only what was asked for
            paths += files.find(f"{folder}/{log}", maxdepth=1)
    for name, (_, pattern) in _LOGS.items():
        if found := next(filter(None, map(re.compile(pattern).search, paths)), None):
            raise _refusal(name, found.string[: found.start()])


def _refusal(name: str, folder: str) -> FlatdistError:
    remedy = "Give that folder itself." if name == "Delta" else "Export the table to Parquet."
    return FlatdistError(
        f"{folder} holds a table in the {name} format, whose"
        f" files may hold rows that were removed. {remedy}"
    )


def read_delta(files: AbstractFileSystem, folder: str, reading: Reading) -> Source:
    """Open the latest version of a Delta table, with its files in the order of their writing."""
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise FlatdistError(
            f"{folder} is a Delta table, which needs the extra flatdist[delta]."
        ) from None

    log = DeltaTable(
        folder if isinstance(files, LocalFileSystem) else files.unstrip_protocol(folder)
    )
    features = set(log.protocol().reader_features or ())
    mapped = log.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    if unknown := sorted(features - _FEATURES) + ["column mapping"] * mapped:
        raise FlatdistError(
            f"The Delta table {folder} uses {unknown[0]}, which flatdist cannot read. Export the "
            "table to Parquet."
        )

    def place(uri: str) -> str:
        path = unquote(uri)
        return files._strip_protocol(path) if re.match(r"\w+:/|/", path) else f"{folder}/{path}"

    vectors = pa.table(log.deletion_vectors()).columns if "deletionVectors" in features else ()
    deleted = {
        place(uri.as_py()): np.flatnonzero(~np.asarray(kept.values))
        for uri, kept in zip(*vectors, strict=True)
    }
    actions = pa.table(log.get_add_actions())
    wanted = [n for n in ("path", "modification_time", "partition") if n in actions.column_names]
    rows = actions.select(wanted).to_pylist()
    members = [
        Member(path := place(row["path"]), row.get("partition") or {}, deleted.pop(path, ()))
        for row in sorted(rows, key=lambda row: (row["modification_time"], row["path"]))
    ]
    if deleted:
        raise FlatdistError(
            f"The log of {folder} deletes rows of {min(deleted)}, which it does not list. Export "
            "the table to Parquet."
        )
    return read_members(files, members, reading, pa.schema(log.schema().to_arrow()))
