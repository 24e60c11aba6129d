"""The error that flatdist raises for anything that the user can put right."""

import re


class FlatdistError(ValueError):
    """Names a cause and its remedy."""


class BadCell(FlatdistError):
    """A cell that no run can get past, so that the run's store is of no further use."""


def without_secrets(text: str) -> str:
    """Blank the user, password and query of any URL in a text.

    >>> without_secrets("cannot read s3://key:se/cret@bucket/a.csv?token=1 today")
    'cannot read s3://***@bucket/a.csv?*** today'
    """
    text = re.sub(r"(://)[^\s'\"]*@", r"\1***@", text)
    text = re.sub(r"(?<![\w/:])[^\s'\"/:@]+:(?!//)[^\s'\"@]+@", "***@", text)
    return re.sub(r"(://[^\s'\"?]*\?)[^\s'\"]*=[^\s'\"]*", r"\1***", text)
