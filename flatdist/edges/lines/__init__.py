"""The `flatdist lines` command."""
