"""Open a path, glob or URL by its format."""

from pathlib import PurePosixPath

import fsspec
from fsspec.utils import infer_compression

from flatdist.errors import FlatdistError
from flatdist.io.binary import read_parquet, read_zarr
from flatdist.io.source import Reading, Source
from flatdist.io.text import read_excel, read_text

FORMATS = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    ".zarr": "zarr",
}


def format_of(url: str) -> str:
    """Name a format by its suffix. Anything unknown is taken for delimited text."""
    return FORMATS.get(PurePosixPath(url.split("?")[0]).suffix.lower(), "csv")


def open_source(url: str, reading: Reading) -> Source:
    """Open a table. Rows are read only where the format cannot say how many there are."""
    try:
        files, path = fsspec.url_to_fs(url)
        paths = [path] if files.exists(path) else sorted(files.glob(path))
        if not paths:
            raise FlatdistError(f"There is no file {url}. Check the path.")
        kind = format_of(paths[0])
        if files.isdir(paths[0]):
            marks = ("zarr.json", ".zarray", ".zgroup")
            is_zarr = any(files.exists(f"{paths[0]}/{mark}") for mark in marks)
            kind = "zarr" if is_zarr else "parquet"
        packed = [infer_compression(path.lower()) if kind == "csv" else None for path in paths]
        opened = [
            fsspec.core.OpenFile(files, p, "rb", c) for p, c in zip(paths, packed, strict=True)
        ]
        if kind in ("zarr", "excel") and len(paths) > 1:
            raise FlatdistError(f"{url} matches {len(paths)} files. Give one workbook or array.")
        if kind == "zarr":
            return read_zarr(opened[0].full_name, reading)
        if kind == "excel":
            return read_excel(opened[0], reading)
        return (read_parquet if kind == "parquet" else read_text)(opened, reading)
    except FlatdistError:
        raise
    except UnicodeError:
        raise FlatdistError(
            f"{url} is not {reading.encoding} text. Name its encoding, such as --encoding cp1252 "
            "or --encoding utf-16, or save it as UTF-8."
        ) from None
    except Exception as error:  # each format and file system has errors of its own
        raise FlatdistError(
            f"Cannot read {url}: {error}. Give a whole CSV, Parquet, Excel or Zarr table."
        ) from error
