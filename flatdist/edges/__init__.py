"""Where flatdist meets people and files: readers, writers, commands, report and dashboard."""
