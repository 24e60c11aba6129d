"""The arguments and options that several commands share."""

from typing import Annotated

from typer import Argument, Option

Names = list[str] | None
TablePath = Annotated[
    str, Argument(metavar="TABLE", help="CSV, TSV, Parquet, Excel or Zarr: a path, glob or URL.")
]
Folder = Annotated[str, Option("--out", metavar="DIR", help="Folder for the results.")]
RunPath = Annotated[str, Argument(metavar="DIR", help="A run's folder, or a saved model.")]
NewFile = Annotated[str, Option("--out", metavar="FILE", help="A new .csv, .parquet or .zarr.")]
Ids = Annotated[Names, Option("--id", metavar="COL", help="Copy this column beside the labels.")]
Missing = Annotated[
    Names, Option(metavar="[COL=]CODE", help="Another code for missing, such as -999.")
]
Encoding = Annotated[str, Option(help="The encoding of a text file.")]
Sheet = Annotated[str | None, Option(help="The sheet of a workbook.")]
Delimiter = Annotated[
    str | None, Option(metavar="CHAR", help="Between cells: a character, or tab.")
]
Decimal = Annotated[str | None, Option(metavar="CHAR", help="The decimal mark: . or ,")]
Header = Annotated[bool | None, Option(help="Whether the first row names the columns.")]
Skip = Annotated[int | None, Option(min=0, metavar="LINES", help="Lines above the table.")]
Scheduler = Annotated[str, Option(help="threads, processes, or a Dask scheduler's address.")]
Json = Annotated[bool, Option("--json", help="Print JSON, for programs.")]
Workers = Annotated[int | None, Option(min=1, help="Local threads or processes.  [default: all]")]
