"""The `flatdist` command."""
