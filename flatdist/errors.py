"""The error that flatdist raises for anything a user can put right."""


class FlatdistError(ValueError):
    """Bad input, settings or store. The message names the cause and the remedy."""
