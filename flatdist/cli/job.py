"""Cluster a table from a file into a folder: what `flatdist cluster` and `flatdist submit` do."""

import json
import shlex
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa

import flatdist
from flatdist.columns.audit import audit
from flatdist.columns.blocks import resolve
from flatdist.columns.schema import Kind, Schema
from flatdist.errors import FlatdistError, without_secrets
from flatdist.execution.coordinator import Run, cluster
from flatdist.execution.table import Table, task
from flatdist.execution.workspace import Progress, quiet
from flatdist.io.readers import open_source
from flatdist.io.shelf import remove_shelves
from flatdist.io.source import Reading, Source
from flatdist.io.writers import write_table
from flatdist.model.profiles import Profiles
from flatdist.model.settings import Settings
from flatdist.storage import model_file
from flatdist.storage.atomic import writing
from flatdist.storage.records import Records, open_store
from flatdist.storage.run_store import job_in, owning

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

    @property
    def command(self) -> str:
        """The command line that repeats the job."""
        options = [(name.replace("_", "-"), value) for name, value in asdict(self.settings).items()]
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
    if not holds_run(job.output):
        refuse_results(job.output, _RESULTS)
    progress("reading", 0, 1)
    reading = replace(job.reading, text=dict.fromkeys(job.ids, ()))
    with closing(open_source(job.input, reading, job.output)) as source:
        _refuse_other_names(job.output, source.names)
        summary = _run(job, source, progress)
        remove_shelves(job.output)
    return summary


def _refuse_other_names(output: str, names: list[str]) -> None:
    """The store knows the cells, but the results also depend on which name each column bears."""
    files, path = fsspec.url_to_fs(output)
    saved = files.exists(f"{path}/{model_file.FILE_NAME}")
    if saved and model_file.load_model(output).model.schema.names != names:
        raise FlatdistError(
            f"{output} holds the results for other data, whose columns had other names. Give "
            "a new folder with --out, or delete this one to start afresh."
        )


def _run(job: Job, source: Source, progress: Progress) -> dict[str, Any]:
    records, folder = store_of(job.output), job.output.rstrip("/")
    ids = resolve(job.ids, source.names)
    kinds: dict[str, Any] = dict.fromkeys(source.index, Kind.IDENTIFIER)
    kinds |= dict(zip(resolve(list(job.kinds), source.names), job.kinds.values(), strict=True))
    kinds |= dict.fromkeys(resolve(job.ignore, source.names), Kind.IGNORED)
    describe = partial(audit, kinds=kinds | dict.fromkeys(ids, Kind.IDENTIFIER))
    run = cluster(
        source.table, (len(source.names),), job.settings, records.store, describe, progress
    )

    with owning(records) as lease:
        lease("writing", 0, 1)
        progress("writing", 0, 1)
        ids = ids or identifiers(run.model.schema)
        write_table(labelled(source, ids, run.predictions), f"{folder}/labels.{source.format}")
        clusters = Profiles(run.model, run.tally).table(run.evidence.stability)
        notes = {"ids": ids, "missing": job.reading.missing, "named": source.format != "zarr"}
        saved = model_file.Saved(run.model, job.settings, clusters, run.evidence.table, notes)
        model_file.save_model(f"{folder}/{model_file.FILE_NAME}", saved)
        summary = _summary(job, run, clusters)
        with writing(f"{folder}/{SUMMARY}") as file:  # last, so that it marks a finished run
            file.write(json.dumps(summary, indent=1).encode())
        lease("writing", 1, 1)
    return summary


def identifiers(schema: Schema) -> list[str]:
    return [column.name for column in schema.columns if column.kind == Kind.IDENTIFIER]


def labelled(source: Source, ids: list[str], predictions: Table) -> Table:
    """Put each row's cluster and confidence beside its ID columns."""
    keys = source.stored(ids).blocks if ids else [None] * len(predictions.blocks)
    pairs = zip(keys, predictions.blocks, strict=True)
    return replace(predictions, blocks=tuple(task("label-rows", _beside, *pair) for pair in pairs))


def _beside(keys: pa.Table | None, predictions: np.ndarray) -> pa.Table:
    own = {"cluster": predictions[:, 0].astype(np.int32), "confidence": predictions[:, 1].round(4)}
    if keys is None:
        return pa.table(own)
    names = [f"{name} (input)" if name in own else name for name in keys.column_names]
    return pa.table([*keys.columns, *own.values()], [*names, *own])


def _summary(job: Job, run: Run, clusters: pd.DataFrame) -> dict[str, Any]:
    overview = json.loads(clusters.iloc[:, :4].reset_index().to_json(orient="records"))
    return {
        "flatdist": flatdist.__version__,
        "input": without_secrets(job.input),
        "n_rows": run.predictions.n_rows,
        "n_clusters": run.model.n_clusters,
        "n_outliers": run.tally.n_outliers,
        "n_undecided": run.tally.n_undecided,
        "clusters": overview,
        "columns_whose_gaps_follow_clusters": {},
        "columns": [
            {"name": c.name, "kind": c.kind, "reason": c.reason, "suspect_codes": c.suspects}
            for c in run.model.schema.columns
        ],
        "settings": asdict(job.settings),
        "command": job.command,
    }
