"""The widgets that choose, run and show a scaling experiment."""

import re
from html import escape
from pathlib import Path
from threading import Event, Thread
from typing import Any

import pandas as pd

from flatdist.errors import FlatdistError, without_secrets

try:
    import ipywidgets as widgets

    from flatdist.dashboard import plots
except ImportError as error:
    raise FlatdistError("The dashboard needs the extra flatdist[dashboard].") from error

from flatdist.dashboard.experiment import Plan, Trial, run_plan


class Dashboard:
    """Show it in a notebook, and press Run. The work goes on in a thread, and the notebook is free.

    The keyword arguments set the form's first values: `rows`, `dimensions`, `missing`, `taus`,
    `workers`, `address` and `store`. Each run's data and plots go to a new folder within `out`.
    """

    def __init__(self, out: str | Path = "results/scaling", **first: Any) -> None:
        plan, self.out = Plan(**first), out
        self.results: pd.DataFrame | None = None
        self._thread: Thread | None = None
        self._stopping = Event()
        self.form = {
            "rows": widgets.IntText(plan.rows, description="Rows"),
            "dimensions": widgets.IntText(plan.dimensions, description="Dimensions"),
            "missing": widgets.FloatText(plan.missing, step=0.05, description="Missing"),
            "taus": widgets.Text(" ".join(map(str, plan.taus)), description="τ"),
            "workers": widgets.Text(" ".join(map(str, plan.workers)), description="Workers"),
            "address": widgets.Text(
                plan.address or "", description="Scheduler", placeholder="local"
            ),
            "store": widgets.Text(plan.store or "", description="Store", placeholder="temporary"),
        }
        self.run_button = widgets.Button(description="Run", button_style="primary")
        self.stop_button = widgets.Button(description="Stop", disabled=True)
        self.run_button.on_click(lambda _: self.start())
        self.stop_button.on_click(lambda _: self._stopping.set())
        self.bars = {
            "midpoints": widgets.FloatProgress(max=1, description="Midpoints"),
            "labels": widgets.FloatProgress(max=1, description="Labels"),
        }
        self.notes = {stage: widgets.Label() for stage in ("midpoints", "labels", "clusters")}
        self.status, self.link = widgets.Label("Ready"), widgets.HTML()
        self.picture = widgets.Image(format="png", layout={"display": "none", "max_width": "100%"})

    def _repr_mimebundle_(self, **options: Any) -> Any:
        bars = [widgets.HBox([bar, self.notes[stage]]) for stage, bar in self.bars.items()]
        form = widgets.Box(list(self.form.values()), layout={"flex_flow": "row wrap"})
        buttons = widgets.HBox([self.run_button, self.stop_button, self.link])
        parts = [form, buttons, self.status, *bars, self.notes["clusters"], self.picture]
        return widgets.VBox(parts)._repr_mimebundle_(**options)

    def start(self) -> None:
        """Run the experiment that the form describes, unless one is running."""
        if not self.run_button.disabled:
            self._stopping.clear()
            self.run_button.disabled, self.stop_button.disabled = True, False
            self._thread = Thread(target=self._run, daemon=True)
            self._thread.start()

    def wait(self) -> pd.DataFrame | None:
        """Block until the experiment ends, and return its results."""
        if self._thread is not None:
            self._thread.join()
        return self.results

    def _plan(self) -> Plan:
        values = {name: field.value for name, field in self.form.items()}
        for name in ("taus", "workers"):
            words = re.findall(r"[^\s,]+", values[name])
            values[name] = tuple(int(word) if word.isdigit() else word for word in words)
        for name in ("address", "store"):
            values[name] = values[name].strip() or None
        return Plan(**values)

    def _run(self) -> None:
        try:
            self.results, self.status.value = None, "Starting the cluster"
            self.results = run_plan(self._plan(), self._progress, self._started)
            place = plots.save(self.results, self.out)
            self.picture.value = (place / "scaling.png").read_bytes()
            self.picture.layout.display = None
            self.status.value = f"Finished. Data and plots are in {place}"
        except Exception as error:  # a thread has nobody else to tell
            self.status.value = f"Stopped: {without_secrets(str(error))}"
        finally:
            self.run_button.disabled, self.stop_button.disabled = False, True

    def _started(self, trial: Trial, link: str) -> None:
        self.status.value = (
            f"{trial.series}: {trial.rows:,} rows on {trial.workers} workers, τ = {trial.tau:,}"
        )
        self.link.value = f'<a href="{escape(link)}" target="_blank">Dask dashboard</a>'

    def _progress(self, stage: str, done: int, total: int) -> None:
        if self._stopping.is_set():
            raise FlatdistError("as you asked.")
        if stage == "clusters":
            self.notes[stage].value = f"Clusters peeled off: {done}"
        elif stage in self.bars:
            self.bars[stage].value = done / max(total, 1)
            self.notes[stage].value = f"{done:,} of {total:,}"
