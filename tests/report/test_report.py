from pathlib import Path

import numpy as np
import pandas as pd

ATTACK = "<img src=x onerror=\"document.title='run'\">"


def opened(page, path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(Path(path).absolute().as_uri())
    assert len([url for url in requests if not url.startswith("data:")]) == 1
    return page.inner_text("body")


def test_the_report_shows_the_run_and_keeps_text_as_text(cli, people, page):
    table, group = people
    table = table.rename(columns={"height": ATTACK}).replace("Derby", "</td><script>x</script>")
    table.loc[7, ["code", "income"]] = ATTACK, 1e7
    table.loc[group == 1, "ratio"] = np.nan
    table.to_csv("t.csv", index=False)
    cli("cluster", "t.csv", "--out", "run")
    text = opened(page, "run/report.html")
    assert page.inner_text("h1") == "2 clusters in 150 rows"
    assert ATTACK in page.inner_text("#profiles")
    assert page.locator("img, script").count() == 0
    assert "differ in the gaps of ratio" in page.inner_text("#findings")
    assert "income = 10000000" in text
    assert page.locator("#audit tr").count() == 7
    assert page.inner_text("#command").startswith("flatdist cluster t.csv")


def test_no_structure_is_a_result(cli, page):
    pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3))).to_csv("t.csv", index=False)
    assert "No cluster structure" in cli("cluster", "t.csv", "--out", "run")
    assert "no gaps" in opened(page, "run/report.html")
    assert page.inner_text("h1") == "No cluster structure in 500 rows"
