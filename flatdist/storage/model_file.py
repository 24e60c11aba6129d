"""The saved model: one NumPy archive of plain arrays and a JSON header."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import PurePath
from typing import Any, NamedTuple
from zipfile import BadZipFile

import fsspec
import numpy as np
import pandas as pd

from flatdist.columns.encoding import Encoding
from flatdist.columns.schema import Kind, Schema
from flatdist.errors import FlatdistError, without_secrets
from flatdist.model.mending.mender import Mender
from flatdist.model.model import STRUCTURES, Model
from flatdist.model.settings import Settings
from flatdist.storage import menders, mixtures
from flatdist.storage.atomic import writing
from flatdist.storage.migrations import mender_from_format_2, model_from_format_1
from flatdist.storage.mixtures import archive, require, unarchive

FORMAT_VERSION = 3
#: The model's name in a run's folder.
FILE_NAME = "model.npz"
#: What reading a file that is cut short, changed or of another kind may raise.
_DAMAGE = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    EOFError,
    BadZipFile,
    NotImplementedError,
    RuntimeError,
    zlib.error,
)


class Saved(NamedTuple):
    model: Model
    settings: Settings
    #: The summary: a row for each cluster.
    clusters: pd.DataFrame
    #: A row for each number of clusters, or None if the model is older than that.
    evidence: pd.DataFrame | None
    #: Whether columns are "named", the "kinds" that were asked for, "ids" and codes for "missing".
    notes: dict[str, Any]
    mender: Mender


def _arrays(model: Model, extras: dict[str, Any]) -> dict[str, Any]:
    header = {
        "flatdist_model": FORMAT_VERSION,
        "columns": [vars(column) for column in model.schema.columns],
        **{
            name: getattr(model, name)
            for name in ("threshold", "general", "structure", "next_label")
        },
        **extras,
    }
    return {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "label_map": model.label_map,
        "limits": model.limits,
        **{field.name: getattr(model.encoding, field.name) for field in fields(Encoding)},
        **mixtures.to_arrays(model.mixture),
    }


def read_encoding(arrays: Mapping[str, np.ndarray], schema: Schema) -> Encoding:
    """Return the encoding in some arrays, or raise ValueError if it does not fit the schema."""
    columns, indicates, coded, starts = (
        arrays[n].astype(np.int64) for n in ("columns", "indicates", "coded", "starts")
    )
    offset, scale, levels = (
        arrays[name].astype(np.float64) for name in ("offset", "scale", "levels")
    )
    require(
        columns.ndim == coded.ndim == 1
        and columns.shape == indicates.shape == offset.shape == scale.shape
    )
    require(np.array_equal(np.union1d(columns, coded), np.arange(len(schema.features))))
    require(len(np.unique([columns, indicates], axis=1)[0]) == len(columns))
    require(starts.shape == (len(coded) + 1,) and starts[0] == 0 and (np.diff(starts) > 0).all())
    require(
        levels.shape == (starts[-1],)
        and np.isfinite([*offset, *scale, *levels]).all()
        and scale.all()
    )
    for f, column in enumerate(schema.features):
        own, n_levels = sorted(indicates[columns == f]), len(column.levels)
        if column.kind != Kind.CATEGORY:
            require(own in ([], [-1]))
        elif own:
            require(own == list(range(n_levels == 2, n_levels)))
        else:
            require(np.diff(starts)[coded == f] == n_levels + 1)
    return Encoding(columns, indicates, offset, scale, coded, starts, levels)


def _model(header: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> Model:
    schema, mixture = Schema.from_json(header["columns"]), mixtures.from_arrays(arrays)
    encoding, label_map = read_encoding(arrays, schema), arrays["label_map"].astype(np.int64)
    limits, labels = arrays["limits"].astype(np.float64), label_map[label_map >= 0]
    require(
        mixture.factors.centres.shape[1] == len(encoding.columns)
        and limits.shape == (2, len(encoding.columns))
    )
    require(
        mixture.levels.shape[1] == len(encoding.levels) + 1 and header["structure"] in STRUCTURES
    )
    require(
        label_map.shape == (mixture.n_clusters,)
        and label_map.min() >= -1
        and len(set(labels)) == len(labels)
    )
    require(label_map.max() < header["next_label"] and header["threshold"] > 0)
    require(np.isfinite(limits).all())
    rest = (bool(header["general"]), header["structure"], int(header["next_label"]))
    return Model(schema, encoding, mixture, float(header["threshold"]), label_map, limits, *rest)


def pack_model(model: Model) -> np.ndarray:
    """Return a model as the bytes that a run's store keeps."""
    return archive(_arrays(model, {}))


def unpack_model(data: np.ndarray) -> Model:
    arrays = unarchive(data)
    return _model(json.loads(arrays["header"].tobytes()), arrays)


def _to_json(frame: pd.DataFrame) -> dict[str, Any]:
    return {
        "index": frame.index.tolist(),
        "columns": list(frame),
        "data": frame.to_numpy(object).tolist(),
    }


def save_model(path: str | PurePath, saved: Saved) -> None:
    """Write a model to a file, or into a folder."""
    extras = {
        "settings": asdict(saved.settings),
        "clusters": _to_json(saved.clusters),
        "evidence": None if saved.evidence is None else _to_json(saved.evidence),
        "notes": saved.notes,
    }
    with writing(_file(path)) as file:
        file.write(archive(_arrays(saved.model, extras) | menders.to_arrays(saved.mender)).data)


def load_model(path: str | PurePath) -> Saved:
    """Read what `save_model` wrote, in this release or an earlier one."""
    shown = without_secrets(str(path))
    try:
        with fsspec.open(_file(path), expand=False) as file:
            arrays = unarchive(file.read())
        header = json.loads(arrays["header"].tobytes())
        if (version := header["flatdist_model"]) <= FORMAT_VERSION:
            return _saved(
                *(model_from_format_1(header, arrays) if version == 1 else (header, arrays))
            )
    except _DAMAGE as error:
        raise FlatdistError(
            f"{shown} holds no whole flatdist model. Give the folder of a finished run, or a file "
            "written by save."
        ) from error
    raise FlatdistError(f"{shown} has format {version}, from a newer flatdist. Upgrade flatdist.")


def _saved(header: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> Saved:
    model, clusters = (
        _model(header, arrays),
        pd.DataFrame(**header["clusters"]).rename_axis("cluster"),
    )
    require(np.array_equal(clusters.index, model.classes) and "named" in header["notes"])
    evidence = header["evidence"] and pd.DataFrame(**header["evidence"]).rename_axis("n_clusters")
    if header["flatdist_model"] == 1:
        mender = Mender.without_rows(model)
    else:
        arrays = mender_from_format_2(arrays) if header["flatdist_model"] == 2 else arrays
        mender = menders.from_arrays(arrays, model, read_encoding)
    return Saved(model, Settings(**header["settings"]), clusters, evidence, header["notes"], mender)


def _file(path: str | PurePath) -> str:
    files, place = fsspec.url_to_fs(str(path))
    return f"{path}/{FILE_NAME}" if files.isdir(place) else str(path)
