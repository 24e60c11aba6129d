import json
import os
import re
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, get_task_stream
from packaging.requirements import Requirement
from playwright.sync_api import expect

from flatdist import Dashboard, FlatdistError
from flatdist.execution import scheduler
from flatdist.execution.clusters import LOOPBACK

NOTEBOOK = Path(__file__).parents[2] / "notebooks/scaling-dashboard.ipynb"
SMALL = {"rows": 2000, "dimensions": 8, "taus": (3000,)}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    (last := Dashboard()).stop()
    last.wait()


def run(**settings):
    (dashboard := Dashboard("out", **settings)).start()
    return dashboard


def until(dashboard, text):
    while text not in dashboard.status.value:
        assert dashboard.run_button.disabled, dashboard.status.value
        time.sleep(0.01)


def test_a_trial_on_a_remote_cluster_uses_only_its_share_of_the_workers(client):
    with get_task_stream(client) as stream:
        results = run(
            rows=5000, taus=(9000,), workers=(1,), address=client.scheduler.address
        ).wait()
    assert list(results["series"]) == ["strong", "weak", "tau"]
    assert results["ari"].min() > 0.8
    heavy = [task for task in stream.data if task["key"].startswith(("assign", "find-midpoints"))]
    assert len({task["worker"] for task in heavy}) == 1


def test_every_worker_count_times_the_same_table_and_leaves_nothing_behind(cluster):
    dashboard = run(**SMALL, missing=0.5, address=cluster.scheduler_address, store="store")
    until(dashboard, "Trial 2 of 5, strong scaling: 2,000 rows on 2 workers, τ = 3,000")
    assert scheduler.client() is None
    assert "Dask dashboard" in dashboard.link.value
    results = dashboard.wait()
    assert list(results["rows"]) == [2000, 2000, 1000, 2000, 2000]
    whole = results[results["rows"] == 2000]
    assert whole["ari"].nunique() == whole["clusters"].nunique() == 1
    assert whole["ari"].iloc[0] < 1
    pd.testing.assert_frame_equal(pd.read_csv("out/run-1/scaling.csv"), results)
    assert dashboard.pictures.value.count("generated, 50% missing") == 3
    assert dashboard.link.value == ""
    assert os.listdir("store") == []


@pytest.mark.parametrize("given", ["frame", "file"])
def test_the_users_own_table(cluster, people, given):
    people[0].to_csv(path := "<i>$a$.csv", index=False)
    table = people[0] if given == "frame" else path
    dashboard = run(table=table, taus=(3000, 500), address=cluster.scheduler_address)
    results = dashboard.wait()
    assert "Finished" in dashboard.status.value
    assert dashboard.form["rows"].disabled
    assert list(results["rows"] == 150) == [True, True, False, True, True, True]
    assert results["clusters"].iloc[0] == 2
    assert results.query("tau == 3000")["ari"].tolist() == [1] * 5
    assert ("&lt;i&gt;$a$.csv" if given == "file" else "your DataFrame") in dashboard.pictures.value


def test_a_new_dashboard_can_stop_the_running_experiment_and_finished_trials_stay(cluster):
    before = set(psutil.Process().children())
    settings = SMALL | {"workers": (1, 2) * 50, "address": cluster.scheduler_address}
    until(first := run(**settings, store="store"), "Trial 3")
    assert len(pd.read_csv("out/run-1/scaling.csv")) >= 2
    assert "<img" in first.pictures.value
    second = run(**settings)
    assert not second.stop_button.disabled
    second.stop_button.click()
    assert all("Stopped as you asked" in shown.status.value for shown in (first, second))
    assert len(second.wait()) == len(pd.read_csv("out/run-1/scaling.csv")) >= 2
    assert os.listdir("out") == ["run-1"]
    assert os.listdir("store") == []
    assert set(psutil.Process().children()) <= before
    second.start()
    assert (second.pictures.value, second.results) == ("", None)


def test_a_lost_worker_ends_the_experiment_and_finished_trials_stay():
    options = LOOPBACK | {"worker_dashboard_address": "127.0.0.1:0", "silence_logs": 100}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as own, Client(own) as client:
        [(worker, pid)] = client.run(os.getpid).items()
        until(
            dashboard := run(**SMALL, workers=(1,) * 99, address=own.scheduler_address), "Trial 2"
        )
        psutil.Process(pid).kill()
        assert len(dashboard.wait()) >= 1
    assert f"The worker {worker} was lost" in dashboard.status.value


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("workers", "two", "whole numbers"),
        ("workers", "", "at least one worker count"),
        ("workers", "1 100000", "Ask for fewer workers or rows"),
        ("taus", "90,000,000 3000", "above the limit"),
        ("rows", 50, "at least 100"),
        ("rows", 10**13, "Ask for fewer workers or rows"),
        ("missing", 25, "share from 0"),
        ("address", "<b>", "&lt;b&gt; is no scheduler"),
    ],
)
def test_a_mistake_in_the_form_is_named_before_anything_starts(field, value, message):
    dashboard = Dashboard("out", rows=3_000_000)
    dashboard.form[field].value = value
    dashboard.start()
    assert message in dashboard.status.value
    assert not dashboard.run_button.disabled
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("given", "field", "shown"),
    [
        ({"workers": 2}, "workers", "2"),
        ({"taus": 1000}, "taus", "1000"),
        ({"taus": "1000"}, "taus", "1000"),
        ({"taus": [1e3, 1e4]}, "taus", "1000 10000"),
        ({"rows": "1e12"}, "rows", 10**12),
    ],
)
def test_settings_are_read_as_people_give_them(given, field, shown):
    assert Dashboard(**given).form[field].value == shown


@pytest.mark.parametrize(
    "given", [{"rows": 2.5}, {"taus": None}, {"tau": 5}, {"missing": "half"}, {"address": 8786}]
)
def test_a_setting_that_cannot_be_read_is_named(given):
    with pytest.raises(FlatdistError, match=r"(?i)rows|τ|'tau'|missing|address"):
        Dashboard(**given)


def test_a_frame_may_be_the_first_argument(people):
    assert Dashboard(people[0]).form["table"].placeholder.startswith("your DataFrame")


def test_a_wrong_address_is_named_in_the_forms_own_terms():
    dashboard = run(**SMALL, address="tcp://127.0.0.1:x")
    assert dashboard.wait() is None
    assert "Write it like tcp://" in dashboard.status.value
    assert os.listdir("out") == []


@pytest.mark.parametrize("name", ["quick-start.ipynb", "scaling-dashboard.ipynb"])
def test_a_notebook_imports_only_what_the_dashboard_extra_installs(name):
    project = tomllib.loads((NOTEBOOK.parents[1] / "pyproject.toml").read_text())["project"]
    wanted = [*project["dependencies"], *project["optional-dependencies"]["dashboard"]]
    cells = json.loads(NOTEBOOK.with_name(name).read_text())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    imported = set(re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE))
    assert "flatdist" in imported
    assert imported <= {"flatdist", *(Requirement(line).name for line in wanted)}


def test_the_dashboard_in_jupyter_lab(page, tmp_path):
    notebook = json.loads(NOTEBOOK.read_text())
    asks = "from dask.base import get_scheduler\n"
    asks += "print('running:', dashboard.run_button.disabled, get_scheduler())"
    notebook["cells"].append(notebook["cells"][-1] | {"id": "free", "source": asks})
    notebook["cells"].append(notebook["cells"][-1] | {"id": "busy", "source": "dashboard.wait();"})
    (tmp_path / "d.ipynb").write_text(json.dumps(notebook))
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += ["--port=0", "--LabApp.news_url=None", "--LabApp.expose_app_in_browser=True"]
    command += [
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    homes = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("RUNTIME", "CONFIG")}
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | homes) as server:
        try:
            while not list(tmp_path.glob("RUNTIME/jpserver-*.html")):
                assert server.poll() is None
                time.sleep(0.2)
            info = json.loads(next(tmp_path.glob("RUNTIME/jpserver-*.json")).read_text())
            page.set_default_timeout(120_000)
            page.set_viewport_size({"width": 1400, "height": 1400})
            page.goto(f"{info['url']}lab/tree/d.ipynb?token={info['token']}")
            drive(page)
        finally:
            server.terminate()
    results = pd.read_csv(tmp_path / "results/scaling/run-1/scaling.csv")
    assert list(results["rows"]) == [20_000, 20_000, 10_000, 20_000, 20_000, 20_000]
    assert list(results["tau"])[-2:] == [5000, 10_000]
    assert results["ari"].min() > 0.95


def drive(page):
    def command(name):
        page.evaluate(f"() => {{ jupyterapp.commands.execute('{name}') }}")

    def run_cell(number):
        page.locator(".jp-CodeCell .jp-InputPrompt").nth(number).click()
        command("notebook:run-cell")

    def press(name):
        page.locator("button.jupyter-button", has_text=name).click()

    link, plots = page.get_by_role("link", name="Dask dashboard"), page.locator(".widget-html img")
    page.get_by_text("| Idle").wait_for()
    command("notebook:run-all-cells")
    page.get_by_label("Rows", exact=True).fill("2e4")
    page.get_by_label("τ").fill("5,000, 10,000")
    page.get_by_text("running: False").wait_for()
    press("Run")
    assert link.get_attribute("href").startswith("http://127.0.0.1:")
    run_cell(1)
    page.get_by_text("running: True None").wait_for()
    page.get_by_text("Finished. Data and plots of 6 of 6 trials").wait_for()
    expect(page.get_by_text("Clusters peeled off: 10")).to_be_visible()
    expect(link).to_have_count(0)
    expect(plots).to_have_count(3)
    assert "20,000 × 32; τ = 10,000" in plots.first.get_attribute("alt")

    command("application:toggle-left-area")
    page.set_viewport_size({"width": 390, "height": 2200})
    page.wait_for_function(
        "[...document.querySelectorAll('.widget-html img, .jupyter-widgets input')]"
        ".every(part => part.getBoundingClientRect().right <= 390)"
    )

    page.get_by_label("Workers").fill("1 " * 99)
    press("Run")
    page.get_by_text("of 200, strong scaling").wait_for()
    plots.wait_for()
    run_cell(0)
    expect(page.get_by_label("Workers")).to_have_value(" ".join("1" * 99))
    expect(page.get_by_label("Rows", exact=True)).to_have_value("20000")
    run_cell(2)
    page.get_by_text("| Busy").wait_for()
    press("Stop")
    page.get_by_text("Stopped as you asked. Data and plots of").wait_for()
    expect(plots).to_have_count(1)
