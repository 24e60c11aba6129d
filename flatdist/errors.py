"""The error that flatdist raises for anything that the user can put right."""

import re
from urllib.parse import urlsplit

_SCHEME = r"[a-zA-Z][a-zA-Z0-9+.-]{0,30}://"
#: A URL in a sentence. It ends at a space, less any punctuation, or at the next of an fsspec chain.
_URL = re.compile(rf"{_SCHEME}(?:(?!::{_SCHEME})\S)*(?<![.,:;'\")])")
#: File systems quote user:password@host without its scheme.
_LOGIN = re.compile(r"(?<![^\s'\"(=])[^\s'\"/:@]+:(?!:|//)[^\s@]+@(?:[^\s/]*@)?")
#: The classes by which Python, botocore, aiohttp and Dask report a connection that is lost.
_LOST = {
    *("ConnectionError", "TimeoutError", "HTTPClientError", "IncompleteReadError"),
    *("ClientConnectionError", "ClientPayloadError", "CommClosedError", "FutureCancelledError"),
}
#: The HTTP statuses of a server that is busy or starting.
_BUSY = (408, 409, 429, 500, 502, 503, 504)


class FlatdistError(ValueError):
    """Names a cause and its remedy."""


class BadCell(FlatdistError):
    """A cell that no run can get past, so that the run's store is of no further use."""


class TryAgain(FlatdistError):
    """A failure that may pass by itself, such as a store that is down or claimed."""


def is_temporary(error: BaseException | None) -> bool:
    """Tell whether an error, or any that caused it, is worth another try."""
    if error is None:
        return False
    status = getattr(error, "status", None)
    if isinstance(answer := getattr(error, "response", None), dict):  # botocore's
        status = answer.get("ResponseMetadata", {}).get("HTTPStatusCode")
    lost = _LOST.intersection(kind.__name__ for kind in type(error).__mro__)
    own = isinstance(error, TryAgain) or bool(lost) or status in _BUSY
    return own or is_temporary(error.__cause__)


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
