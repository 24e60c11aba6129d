"""Time flatdist beside its peers: `python -m jobs.speed [--scale S] [GROUP]...`."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from jobs.speed.race import GROUPS, contests_of, race_by_number


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", help=f"some of {', '.join(GROUPS)}; by default all but `most`"
    )
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    parser.add_argument("--only", default="", help="a word in the names of the contests to run")
    options = parser.parse_args(arguments)
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"There is no group {min(unknown)}. Choose from {', '.join(GROUPS)}.")
    for group in options.groups or [group for group in GROUPS if group != "most"]:
        for number, contest in enumerate(contests_of(group, options.scale)):
            if options.only in contest.name:
                print(f"\n{contest.name} (target {contest.target:g}×)", flush=True)
                # A fresh process, or memory that an earlier contest freed would be reused unseen.
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    results = fresh.submit(race_by_number, group, options.scale, number).result()
                print(results.round({"MB": 0, "ratio": 1}).round(4).to_string(), flush=True)


if __name__ == "__main__":
    main()
