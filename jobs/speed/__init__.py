"""The speed benchmark: flatdist beside its peers, in one run on the same cores."""
