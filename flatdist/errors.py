"""The error that flatdist raises for anything that the user can put right."""

import re
from urllib.parse import urlsplit

_SCHEME = r"[a-zA-Z][a-zA-Z0-9+.-]{0,30}://"
#: A URL in a sentence. It ends at a space, less any punctuation, or at the next of an fsspec chain.
_URL = re.compile(rf"{_SCHEME}(?:(?!::{_SCHEME})\S)*(?<![.,:;'\")])")
#: File systems quote user:password@host without its scheme.
_LOGIN = re.compile(r"(?<![^\s'\"(=])[^\s'\"/:@]+:(?!:|//)[^\s@]+@(?:[^\s/]*@)?")


class FlatdistError(ValueError):
    """Names a cause and its remedy."""


class BadCell(FlatdistError):
    """A cell that no run can get past, so that the run's store is of no further use."""


def without_secrets(text: str) -> str:
    """Blank the user, password, query and fragment of any URL in a text.

    >>> without_secrets("cannot read https://me:it's@host/a.csv?user=a@b.c&token=1: no answer")
    'cannot read https://***@host/a.csv?***: no answer'
    """
    return _LOGIN.sub("***@", _URL.sub(lambda found: _public(found[0]), text))


def _public(url: str) -> str:
    """Keep the scheme, host and path, or the scheme alone where a password may hide in the rest."""
    scheme = url.partition("://")[0]
    try:
        parts = urlsplit(url)
        # A password with a bare /, ? or # is taken for a port, which is then seldom a number.
        if "@" in url and parts.port is not None and "@" in parts.path:
            return f"{scheme}://***"
    except ValueError:
        return f"{scheme}://***"
    _, login, host = parts.netloc.rpartition("@")
    query = "?***" if parts.query or parts.fragment else ""
    return f"{scheme}://{'***@' if login else ''}{host}{parts.path}{query}"
