"""Job files."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
)

from flatdist.cli.job import Job
from flatdist.errors import FlatdistError
from flatdist.execution import clusters
from flatdist.execution.clusters import Place
from flatdist.io.source import Reading
from flatdist.model.settings import Settings


def _beside_the_file(place: str, info: ValidationInfo) -> str:
    folder = Path(str(info.context)).parent
    return place if "://" in place else os.path.abspath(folder / Path(place).expanduser())


#: A path, which starts at the job file's folder, or a URL.
Location = Annotated[str, Field(min_length=1), AfterValidator(_beside_the_file)]
#: A column's name or a code, either of which may be written as a number.
Word = Annotated[str, BeforeValidator(lambda v: str(v) if type(v) in (int, float) else v)]


class _Table(BaseModel, strict=True, extra="forbid"):
    """A table of a job file."""


class Parameters(_Table):
    """Each key that is given goes to the field of its name in `Settings`, `Reading` or `Job`."""

    n_clusters: int | None = None
    min_cluster_size: int | float | None = None
    radius: int | float | None = None
    tau: int | None = None
    stage: str | None = None
    seed: int | None = None
    column_weights: dict[str, int | float] | None = None
    bounds: str | list[Any] | dict[str, Any] | None = None
    missing: list[Word] | None = None
    encoding: str | None = None
    sheet: Word | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int | None = Field(None, ge=0)
    ids: list[Word] | None = Field(None, alias="id")
    ignore: list[Word] | None = None
    kinds: dict[str, str] | None = None
    columns: list[Word] | None = None
    outcomes: list[Word] | None = Field(None, alias="outcome")
    weight: Word | None = None
    previous: Location | None = None


class Cluster(_Table):
    """The fields of `Place`."""

    kind: str | None = None
    address: str | None = None
    workers: int | None = Field(None, ge=1)
    tls: dict[str, Any] | None = None
    options: dict[str, Any] | None = None


class JobFile(_Table):
    input: Location
    output: Location
    parameters: Parameters = Parameters.model_validate({})
    cluster: Cluster = Cluster.model_validate({})


def read_job(path: str) -> tuple[Job, Place]:
    """Read a job file. Its relative paths start at its folder."""
    try:
        content = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise FlatdistError(f"Cannot read the job file {path}: {error}.") from error
    try:
        file = JobFile.model_validate(content, context=path)
    except ValidationError as error:
        raise FlatdistError(f"In {path}, {_explain(error.errors()[0])}") from None
    given = file.parameters.model_dump(exclude_unset=True)

    def take(kind: Any) -> dict[str, Any]:
        return {own.name: given.pop(own.name) for own in fields(kind) if own.name in given}

    settings, reading = Settings(**take(Settings)), Reading(**take(Reading))
    place = Place(**file.cluster.model_dump(exclude_unset=True))
    return Job(file.input, file.output, settings, reading, **given), place


def _explain(problem: Any) -> str:
    """Put pydantic's finding into a sentence. It leaves out the value, which may be a secret."""
    *tables, key = [part for part in problem["loc"] if isinstance(part, str)][:2]
    name = f"{key} in [{tables[0]}]" if tables else key
    if problem["type"] == "missing":
        return f'there is no {name}. Add {key} = "…" at its top.'
    if problem["type"] == "extra_forbidden":
        model: Any = JobFile.model_fields[tables[0]].annotation if tables else JobFile
        keys = [own.alias or known for known, own in model.model_fields.items()]
        return f"{name} is an unknown key. Use {', '.join(keys)}."
    return f"{name} is wrong: {problem['msg']}."


@contextmanager
def connected(place: Place) -> Iterator[Any]:
    """Run the enclosed work on a job file's cluster."""
    try:
        with clusters.connected(place) as client:
            yield client
    except clusters.CannotStart as error:
        raise FlatdistError(f"{error} Check [cluster].") from error
