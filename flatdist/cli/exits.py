"""The exit statuses, by which a scheduler or a script knows what happened."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    ERROR = 1
    USAGE = 2
    DRIFT = 3
    #: As EX_TEMPFAIL in sysexits.h.
    TRY_AGAIN = 75
    #: As a shell reports SIGINT and SIGTERM.
    INTERRUPTED = 130
    TERMINATED = 143


#: Those of `flatdist status`, by the state of the job.
BY_STATE = {"finished": 0, "running": 4, "stopped": 5, "dead": 6, "none": 7}
