"""`python -m flatdist` is the `flatdist` command."""

from flatdist.cli.app import main

if __name__ == "__main__":
    main()
