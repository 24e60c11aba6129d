import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from distributed import get_task_stream
from playwright.sync_api import expect

from flatdist import Dashboard
from flatdist.dashboard.experiment import Plan, run_plan

NOTEBOOK = Path(__file__).parents[2] / "notebooks/scaling-dashboard.ipynb"


def test_a_trial_on_a_remote_cluster_uses_only_its_share_of_the_workers(client):
    plan = Plan(5000, taus=(9000,), workers=(1,), address=client.scheduler.address)
    with get_task_stream(client) as stream:
        results = run_plan(plan)
    assert list(results["series"]) == ["strong", "weak", "tau"]
    assert results["ari"].min() > 0.8
    heavy = [task for task in stream.data if task["key"].startswith(("assign", "find-midpoints"))]
    assert len({task["worker"] for task in heavy}) == 1


def test_a_mistake_in_the_form_and_the_stop_button_are_reported(client, tmp_path):
    dashboard = Dashboard(tmp_path, rows=5000, address=client.scheduler.address)
    dashboard.form["workers"].value = "two"
    dashboard.start()
    assert dashboard.wait() is None
    assert "whole number" in dashboard.status.value
    dashboard.form["workers"].value = "2"
    dashboard.run_button.click()
    dashboard.stop_button.click()
    assert dashboard.wait() is None
    assert dashboard.status.value == "Stopped: as you asked."


def test_the_dashboard_in_jupyter_lab(page, tmp_path):
    notebook = json.loads(NOTEBOOK.read_text())
    notebook["cells"].append(
        notebook["cells"][-1]
        | {"id": "free", "source": "print('running:', dashboard.run_button.disabled)"}
    )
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
    assert results["ari"].min() > 0.95


def drive(page):
    def command(name):
        page.evaluate(f"() => {{ jupyterapp.commands.execute('notebook:{name}') }}")

    page.get_by_text("| Idle").wait_for()
    command("run-all-cells")
    page.get_by_label("Rows", exact=True).fill("20000")
    page.get_by_label("τ").fill("5000, 10000")
    page.get_by_text("running: False").wait_for()
    page.locator("button.jupyter-button", has_text="Run").click()
    page.locator(".jp-CodeCell .jp-InputPrompt").last.click()
    command("run-cell")
    page.get_by_text("running: True").wait_for()
    link = page.get_by_role("link", name="Dask dashboard").get_attribute("href")
    assert link.startswith("http://127.0.0.1:")
    page.get_by_text("Finished. Data and plots").wait_for()
    expect(page.get_by_text("Clusters peeled off: 10")).to_be_visible()
    expect(page.locator("img.widget-image")).to_be_visible()
