import os
import shutil

import dask
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

from flatdist.cli.app import run
from jobs.synthetic import with_gaps

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback, shared by all tests. Do not kill them."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as running:
        yield running


@pytest.fixture
def client(cluster):
    from distributed import Client

    with Client(cluster) as connected:
        yield connected


@pytest.fixture(params=["sync", "threads", "processes", "distributed"])
def scheduler(request):
    """Run the test once on each kind of Dask scheduler."""
    if request.param == "distributed":
        request.getfixturevalue("client")
        yield request.param
    else:
        with dask.config.set(scheduler=request.param, num_workers=2):
            yield request.param


@pytest.fixture(scope="session")
def program():
    """Find a program that is not a Python package. Without it a test skips, except in CI."""

    def find(name):
        if (path := shutil.which(name)) is None:
            strict = os.environ.get("FLATDIST_TEST_EVERYTHING")
            (pytest.fail if strict else pytest.skip)(f"{name} is not installed")
        return path

    return find


@pytest.fixture
def page(program):
    """A tab in a real browser."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        yield browser.new_page()
        browser.close()


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command in an empty folder, and return what it printed: if it `fails`, its error."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, fails=False):
        status = run(list(map(str, arguments)))
        out, error = capsys.readouterr()
        assert bool(status) == fails, error
        assert not fails or len(error.splitlines()) == 1
        return error if fails else out + error

    return call


@pytest.fixture
def people():
    """Two clear groups in a table of mixed columns with gaps: (the table, each row's group)."""
    rng = np.random.default_rng(1)
    group = rng.permutation(np.repeat([0, 1], [90, 60]))
    numbers = rng.normal(size=(150, 4)) + 8 * group[:, None]
    numbers = with_gaps((numbers * [1, 100, 0.1, 5] + [170, 3000, 1, 0]).round(3), 0.1)
    table = pd.DataFrame(numbers, columns=["height", "income", "ratio", "score"])
    table.insert(0, "code", [f"{number:05}" for number in rng.permutation(150) * 7])
    table["town"] = np.where(rng.random(150) < 0.1, None, np.array(["Åby", "Derby"])[group])
    return table, group
