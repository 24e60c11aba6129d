"""The widgets that choose, run and show a scaling experiment."""

from base64 import b64encode
from html import escape
from pathlib import PurePath
from threading import RLock
from typing import Any, ClassVar

import pandas as pd

from flatdist.errors import FlatdistError, without_secrets

try:
    import ipywidgets as widgets

    from flatdist.dashboard.runner import Experiment
except ImportError as error:
    raise FlatdistError("The dashboard needs the extra flatdist[dashboard].") from error

from flatdist.dashboard.plan import Plan
from flatdist.dashboard.switch import BUTTON

_OUT = "results/scaling"
_WRAP = {"flex_flow": "row wrap"}
_GENERATED = ("rows", "dimensions", "missing")


class Dashboard:
    """Show it in a notebook, and press Run. The work goes on in another process.

    The keyword arguments set the form's first values: `rows`, `dimensions`, `missing`, `taus`,
    `workers`, `address`, `store` and `table`, which is a path or anything that `FlatClustering`
    takes. Each run's data and plots go to a new folder within `out`. A table in memory may also be
    the first argument.

    A notebook runs one experiment at a time, and a new dashboard shows the one that is running.
    """

    _latest: ClassVar[Experiment | None] = None

    def __init__(self, out: Any = _OUT, **first: Any) -> None:
        if not isinstance(out, str | PurePath):
            out, first = _OUT, {"table": out} | first
        plan, self.out = Plan.of(**first), out
        self._table: Any = None
        self._experiment: Experiment | None = None
        self._drawn: Any = None
        self._lock = RLock()
        self.form = _form()
        self._fill(plan)
        self.form["table"].observe(self._offer_generated, "value")
        self.run_button = widgets.Button(description="Run", button_style="primary")
        self.stop_button = widgets.Button(description="Stop", disabled=True)
        self.run_button.on_click(lambda _: self.start())
        self.stop_button.on_click(lambda _: self.stop())
        self.stop_button.add_class(BUTTON)
        self._switch = widgets.HTML()
        self.bars = {
            "midpoints": widgets.FloatProgress(max=1, description="Midpoints"),
            "labels": widgets.FloatProgress(max=1, description="Labels"),
        }
        self.notes = {stage: widgets.Label() for stage in ("midpoints", "labels", "clusters")}
        self.status, self.link, self.pictures = (
            widgets.HTML("Ready"),
            widgets.HTML(),
            widgets.HTML(),
        )
        self.status.add_class("mathjax_ignore")
        for part in (*self.form.values(), *self.bars.values()):
            part.layout.max_width = "96%"  # with its margins, on a phone
        self._follow_running()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        buttons = [self.run_button, self.stop_button, self._switch, self.link]
        rows = [self.form.values(), buttons, [self.status]]
        rows += [[bar, self.notes[stage]] for stage, bar in self.bars.items()]
        boxes = [widgets.Box(list(row), layout=_WRAP) for row in rows]
        whole = widgets.VBox([*boxes, self.notes["clusters"], self.pictures])
        return whole._repr_mimebundle_(**options)

    @property
    def results(self) -> pd.DataFrame | None:
        """A row for each trial that has finished, or None before the first."""
        return self._experiment and self._experiment.results

    def start(self) -> None:
        """Run the experiment that the form describes, unless one is running."""
        if self._follow_running():
            return
        try:
            Dashboard._latest = Experiment(self._plan(), self.out)
        except FlatdistError as error:
            self.status.value = _text(f"Not started: {error}")
        else:
            self._follow(Dashboard._latest)

    def stop(self) -> None:
        """End the experiment now. The trials that have finished are kept."""
        if self._experiment is not None:
            self._experiment.stop()

    def wait(self) -> pd.DataFrame | None:
        """Block until the experiment ends, and return its results."""
        if self._experiment is not None:
            self._experiment.wait()
        return self.results

    def _fill(self, plan: Plan) -> None:
        """Put a plan into the form, which also shows how its lists were read."""
        self._table = self._table if plan.from_file else plan.table
        given = "generated" if self._table is None else plan.describe()["table"]
        self.form["table"].placeholder = f"{given}, or type a path"
        values = {name: getattr(plan, name) for name in _GENERATED} | {
            "table": str(plan.table) if plan.from_file else "",
            "taus": " ".join(map(str, plan.taus)),
            "workers": " ".join(map(str, plan.workers)),
            "address": plan.address or "",
            "store": plan.store or "",
        }
        for name, value in values.items():
            self.form[name].value = value
        self._offer_generated()

    def _offer_generated(self, *_: Any) -> None:
        for name in _GENERATED:
            self.form[name].disabled = self._table is not None or bool(self._typed("table"))

    def _typed(self, name: str) -> str | None:
        return self.form[name].value.strip() or None

    def _plan(self) -> Plan:
        values = {name: self.form[name].value for name in (*_GENERATED, "taus", "workers")}
        table = self._typed("table") or self._table
        return Plan.of(
            **values, address=self._typed("address"), store=self._typed("store"), table=table
        )

    def _follow_running(self) -> bool:
        if running := self._latest is not None and self._latest.running:
            self._follow(self._latest)
        return running

    def _follow(self, experiment: Any) -> None:
        if experiment is not self._experiment:
            self._experiment, self._drawn = experiment, None
            self._fill(experiment.plan)
            experiment.watchers.append(self._show)
            self._show()

    def _show(self) -> None:
        with self._lock:  # the notebook's thread calls it too, and an older state must not win
            shown: Any = self._experiment
            self.run_button.disabled, self.stop_button.disabled = shown.running, not shown.running
            self._switch.value = shown.switch.html if shown.running else ""
            self.status.value = _text(shown.status)
            link = escape(shown.link or "")
            self.link.value = link and f'<a href="{link}" target="_blank">Dask dashboard</a>'
            for stage, note in self.notes.items():
                _, done, total = shown.progress.get(stage, (stage, 0, 0))
                if stage == "clusters":
                    note.value = f"Clusters peeled off: {done}" if stage in shown.progress else ""
                else:
                    self.bars[stage].value = done / max(total, 1)
                    note.value = f"{done:,} of {total:,}" if total else ""
            if self._drawn is not (pictures := shown.pictures):
                self._drawn = pictures
                self.pictures.value = "".join(_image(*picture) for picture in pictures.values())


def _form() -> dict[str, Any]:
    """Counts are fields for floats, since one for integers reads 1e12 as 1."""
    return {
        "table": widgets.Text(description="Table"),
        "rows": widgets.FloatText(step=1, description="Rows"),
        "dimensions": widgets.FloatText(step=1, description="Dimensions"),
        "missing": widgets.FloatText(step=0.05, description="Missing"),
        "taus": widgets.Text(description="τ"),
        "workers": widgets.Text(description="Workers"),
        "address": widgets.Text(description="Scheduler", placeholder="local"),
        "store": widgets.Text(description="Store", placeholder="temporary"),
    }


def _text(text: str) -> str:
    style = "line-height: 1.5; overflow-wrap: anywhere"
    return f'<div role="status" style="{style}">{escape(without_secrets(text))}</div>'


def _image(png: bytes, caption: str) -> str:
    source = f"data:image/png;base64,{b64encode(png).decode()}"
    return f'<img src="{source}" alt="{escape(caption)}" style="width: 340px; max-width: 100%">'
