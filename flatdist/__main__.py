"""`python -m flatdist` is the `flatdist` command."""

from flatdist.edges.cli import main

if __name__ == "__main__":
    main()
