"""The saved model: one NumPy archive of plain arrays and a JSON header."""

import json
from dataclasses import asdict
from pathlib import PurePath
from typing import Any, NamedTuple
from zipfile import BadZipFile

import fsspec
import numpy as np
import pandas as pd

from flatdist.columns.schema import Schema
from flatdist.errors import FlatdistError, without_secrets
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.survey import Scaling
from flatdist.model.model import Model
from flatdist.model.settings import Settings
from flatdist.storage.atomic import writing

FORMAT_VERSION = 1
#: The model's name in a run's folder.
FILE_NAME = "model.npz"


class Saved(NamedTuple):
    model: Model
    settings: Settings
    #: The summary: a row for each cluster.
    clusters: pd.DataFrame
    #: Whether columns are "named", and the command line's "ids" and codes for "missing".
    notes: dict[str, Any]


def save_model(path: str | PurePath, saved: Saved) -> None:
    """Write a model to a file, or into a folder."""
    model, settings, clusters, notes = saved
    header = {
        "flatdist_model": FORMAT_VERSION,
        "columns": [asdict(column) for column in model.schema.columns],
        "fence": model.fence,
        "general": model.general,
        "settings": asdict(settings),
        "clusters": {"columns": list(clusters), "data": clusters.to_numpy(object).tolist()},
        "notes": notes,
    }
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "mixture": model.mixture.to_array(),
        "names": model.names,
        "limits": model.limits,
        **model.scaling._asdict(),
    }
    with writing(_file(path)) as file:
        np.savez(file, **arrays)


def load_model(path: str | PurePath) -> Saved:
    """Read what `save_model` wrote."""
    shown = without_secrets(str(path))
    try:
        with fsspec.open(_file(path)) as file:
            arrays = dict(np.load(file, allow_pickle=False))
        header = json.loads(arrays["header"].tobytes())
        version = header["flatdist_model"]
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise FlatdistError(
            f"{shown} holds no whole flatdist model. Give the folder of a finished run, or a file "
            "written by save."
        ) from error
    if version > FORMAT_VERSION:
        raise FlatdistError(
            f"{shown} has format {version}, from a newer flatdist. Upgrade flatdist."
        )
    scaling = Scaling(*(arrays[name] for name in Scaling._fields))
    model = Model(
        Schema.from_json(header["columns"]),
        scaling,
        Mixture.from_array(arrays["mixture"], len(scaling.columns)),
        header["fence"],
        arrays["names"],
        arrays["limits"],
        header["general"],
    )
    clusters = pd.DataFrame(**header["clusters"]).rename_axis("cluster")
    return Saved(model, Settings(**header["settings"]), clusters, header["notes"])


def _file(path: str | PurePath) -> str:
    files, place = fsspec.url_to_fs(str(path))
    return f"{path}/{FILE_NAME}" if files.isdir(place) else str(path)
