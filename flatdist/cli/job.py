"""Cluster a table from a file into a folder: what `flatdist cluster` and `flatdist submit` do."""

import json
import shlex
import warnings
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import fsspec
import numpy as np
import pyarrow as pa

import flatdist
from flatdist.cli.roles import Roles
from flatdist.columns.blocks import resolve
from flatdist.columns.bounds import spelt
from flatdist.columns.schema import Kind, Schema
from flatdist.errors import FlatdistError, is_temporary, without_secrets
from flatdist.execution.coordinator import Previous, cluster
from flatdist.execution.mending import fit_mender
from flatdist.execution.table import Table, task
from flatdist.execution.workspace import Progress, quiet
from flatdist.io.readers import open_source
from flatdist.io.shelf import remove_shelves
from flatdist.io.source import Reading, Source
from flatdist.io.writers import write_table
from flatdist.model.align import Aligned
from flatdist.model.display import left_over
from flatdist.model.model import Model
from flatdist.model.profiles import Profiles
from flatdist.model.settings import Settings
from flatdist.report.answers import comparisons
from flatdist.report.clusters import render_report
from flatdist.report.summary import summarise
from flatdist.storage import model_file
from flatdist.storage.atomic import leaving_no_empty_folders, writing
from flatdist.storage.records import Records, open_store
from flatdist.storage.remote import patiently
from flatdist.storage.run_store import Lease, job_in, owning

STORE, SUMMARY, REPORT = "run.zarr", "summary.json", "report.html"
_RESULTS = (SUMMARY, REPORT, model_file.FILE_NAME, "labels.csv", "labels.parquet", "labels.zarr")


@dataclass(frozen=True)
class Job:
    input: str
    output: str
    settings: Settings = field(default_factory=Settings)
    reading: Reading = field(default_factory=Reading)
    ids: Sequence[str] = ()
    ignore: Sequence[str] = ()
    kinds: Mapping[str, str] = field(default_factory=dict)
    #: The columns to cluster, if not all; those to compare; and the one with the rows' weights.
    columns: Sequence[str] = ()
    outcomes: Sequence[str] = ()
    weight: str | None = None
    #: An earlier run, whose cluster numbers carry over.
    previous: str | None = None

    @property
    def command(self) -> str:
        """The command line that repeats the job."""
        settings = asdict(self.settings)
        weights, bounds = settings.pop("column_weights") or {}, settings.pop("bounds")
        options = [(name.replace("_", "-"), value) for name, value in settings.items()]
        options += [("column-weight", f"{name}={own}") for name, own in weights.items()]
        options += [("bounds", entry) for entry in spelt(bounds)]
        options += [("columns", n) for n in self.columns] + [("outcome", n) for n in self.outcomes]
        options += [("weight", self.weight)]
        options += [("previous", self.previous and without_secrets(self.previous))]
        options += [("id", name) for name in self.ids] + [("ignore", n) for n in self.ignore]
        options += [("kind", f"{name}={kind}") for name, kind in self.kinds.items()]
        options += [("missing", code) for code in self.reading.missing]
        stated = ("encoding", "sheet", "delimiter", "decimal", "skip")
        options += [(name, getattr(self.reading, name)) for name in stated]
        words = [f"--{name}={value}" for name, value in options if value is not None]
        words += {None: [], True: ["--header"], False: ["--no-header"]}[self.reading.header]
        places = [without_secrets(self.input), f"--out={without_secrets(self.output)}"]
        return shlex.join(["flatdist", "cluster", *places, *words])


def store_of(output: str) -> Records:
    """Open the run store in an output folder."""
    return Records(open_store(f"{output.rstrip('/')}/{STORE}"))


def holds_run(output: str) -> bool:
    """Tell whether an output folder has a job's store. Opening one would create the folder."""
    files, path = fsspec.url_to_fs(output)
    return files.exists(f"{path}/{STORE}/zarr.json") and job_in(store_of(output)) is not None


def refuse_results(output: str, names: Sequence[str]) -> None:
    """Refuse an output folder that holds any of these files, or is a file."""
    files, path = fsspec.url_to_fs(output)
    taken = [name for name in names if files.exists(f"{path}/{name}")]
    if taken or files.isfile(path):
        what = f"already holds {taken[0]}" if taken else "is a file"
        raise FlatdistError(f"{output} {what}. Give a new folder with --out.")


def run_job(job: Job, progress: Progress = quiet) -> dict[str, Any]:
    """Cluster, write every result, and return the summary. The same job again resumes."""
    folder = job.output.rstrip("/")
    if not patiently(folder, holds_run, folder):
        patiently(folder, refuse_results, job.output, _RESULTS)
    reading = replace(job.reading, text=dict.fromkeys(job.ids, ()))
    with (
        leaving_no_empty_folders(f"{folder}/{STORE}/owners"),
        owning(store_of(folder), progress) as lease,
    ):
        lease("reading", 0, 1)
        with closing(open_source(job.input, reading, job.output)) as source:
            summary = _run(job, source, lease)
            remove_shelves(job.output)
    return summary


def _saved_results(output: str, names: list[str], numbering: int | None) -> model_file.Saved | None:
    """Return the folder's model, or None if it has no whole one. Refuse another job's.

    The store knows the cells, but not the columns' names or whose numbers the clusters bear.
    """
    files, path = fsspec.url_to_fs(output)
    if not files.exists(f"{path}/{model_file.FILE_NAME}"):
        return None
    try:
        saved = model_file.load_model(output)
    except FlatdistError as error:
        if error.__cause__ is None or is_temporary(error):  # a newer format, or no answer
            raise
        warnings.warn(f"{model_file.FILE_NAME} is damaged, and is rebuilt.", stacklevel=1)
        return None
    if saved.model.schema.names != names:
        what = "other data, whose columns had other names"
    elif saved.notes.get("previous") != numbering:
        what = "other settings: the clusters were numbered with another --previous, or none"
    else:
        return saved
    raise FlatdistError(
        f"{output} holds the results for {what}. Give a new folder with --out, or delete this one "
        "to start afresh."
    )


def _previous(place: str, source: Source) -> Previous:
    """Load an earlier run's model, and match its columns to this table's."""
    saved = patiently(place, model_file.load_model, place)
    return Previous(saved.model, aligned_to(saved, source, _labels))


def aligned_to(
    saved: model_file.Saved, source: Source, function: Callable[[Any, Model], Any]
) -> Aligned:
    """Match a file's columns to a saved model's."""
    by_name = saved.notes["named"] and source.format != "zarr"
    if not by_name and len(source.names) != len(saved.model.schema.columns):
        raise FlatdistError(
            f"The table has {len(source.names)} columns, and the model has "
            f"{len(saved.model.schema.columns)} without names. Give the same columns in order."
        )
    return Aligned.to(saved.model, source.names if by_name else None, function)


def _labels(block: Any, model: Model) -> np.ndarray:
    return model.assign(block)[0].astype(np.int64)


def _resolved(by_column: Mapping[str, Any] | None, source: Source) -> dict[str, Any]:
    given = by_column or {}
    return dict(zip(resolve(given, source.names), given.values(), strict=True))


def _run(job: Job, source: Source, lease: Lease) -> dict[str, Any]:
    previous = None if job.previous is None else _previous(job.previous, source)
    numbering = previous and zlib.crc32(
        np.append(previous.model.mixture.sizes, previous.model.label_map).data
    )
    earlier = patiently(job.output, _saved_results, job.output, source.names, numbering)
    released = earlier.model if earlier and earlier.evidence is None else None  # in format 1
    roles, settings = Roles.of(job, source), job.settings
    weights, bounds = (_resolved(own, source) for own in (settings.column_weights, settings.bounds))
    job = replace(job, settings=replace(settings, column_weights=weights, bounds=bounds))
    records, folder = store_of(job.output), job.output.rstrip("/")
    run = cluster(
        source.table,
        (len(source.names),),
        job.settings,
        records.store,
        roles.describe,
        lease,
        roles.weights(),
        previous,
        released,
    )

    for note in run.model.schema.advice():
        warnings.warn(note, stacklevel=1)

    lease("writing", 0, 1)
    outcomes, ids = roles.compare(run), roles.ids or identifiers(run.model.schema)
    labels = labelled(source, ids, run.predictions)
    patiently(folder, write_table, labels, f"{folder}/labels.{source.format}")
    profiles = Profiles(run.model, run.tally)
    clusters = profiles.table(run.evidence.stability)
    notes = {"ids": ids, "missing": job.reading.missing, "named": source.format != "zarr"}
    notes |= {
        "kinds": roles.kinds or None,
        "previous": numbering,
        "left_over": left_over(run.tally),
    }
    if released is None:  # which goes on giving the labels that it gave
        mender = fit_mender(run.model, run.sample, run.weights, job.settings.seed)
        saved = model_file.Saved(
            run.model, job.settings, clusters, run.evidence.table, notes, mender
        )
        patiently(folder, model_file.save_model, f"{folder}/{model_file.FILE_NAME}", saved)
    summary = {
        "flatdist": flatdist.__version__,
        "input": without_secrets(job.input),
        **summarise(profiles, clusters, run.evidence.table, outcomes, job.settings),
        **comparisons(run),
        "weight": roles.weight,
        "previous": previous and _changes(str(job.previous), previous.model, run.model),
        "settings": asdict(job.settings),
        "command": job.command,
    }
    page = render_report(summary, profiles, roles.ids, f"labels.{source.format}")
    patiently(folder, _write, f"{folder}/{REPORT}", page)
    # Last, so that it marks a finished run.
    patiently(folder, _write, f"{folder}/{SUMMARY}", json.dumps(summary, indent=1))
    lease("writing", 1, 1)
    return summary


def _write(url: str, text: str) -> None:
    with writing(url) as file:
        file.write(text.encode())


def _changes(place: str, before: Model, after: Model) -> dict[str, Any]:
    return {
        "run": without_secrets(place),
        "new": np.setdiff1d(after.classes, before.classes).tolist(),
        "gone": np.setdiff1d(before.classes, after.classes).tolist(),
    }


def identifiers(schema: Schema) -> list[str]:
    return [column.name for column in schema.columns if column.kind == Kind.IDENTIFIER]


def labelled(source: Source, ids: list[str], predictions: Table) -> Table:
    """Put each row's cluster and confidence beside its ID columns."""
    keys = source.stored(ids).blocks if ids else [None] * len(predictions.blocks)
    pairs = zip(keys, predictions.blocks, strict=True)
    return replace(predictions, blocks=tuple(task("label-rows", _beside, *pair) for pair in pairs))


def _beside(keys: pa.Table | None, predictions: Any) -> pa.Table:
    more = {}
    if not isinstance(predictions, np.ndarray):  # but the frame that `explain` gives
        more = dict(predictions.iloc[:, 2:].items())
        predictions = predictions.iloc[:, :2].to_numpy(np.float32)
    own = {"cluster": predictions[:, 0].astype(np.int32), "confidence": predictions[:, 1].round(4)}
    own |= more
    if keys is None:
        return pa.table(own)
    names = [f"{name} (input)" if name in own else name for name in keys.column_names]
    return pa.table([*keys.columns, *own.values()], [*names, *own])
