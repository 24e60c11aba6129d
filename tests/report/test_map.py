import json
import re
from io import BytesIO
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from playwright.sync_api import expect

from flatdist.report import pictures

DEGREES = "lon1", "lat1", "lon2", "lat2"


@pytest.fixture
def mapped(cli, page):
    """Cluster (n, 4) endpoints, open their map, and return what the command printed."""

    def run(ends, alpha, *options, names=("x1", "y1", "x2", "y2"), file="t.parquet"):
        pd.DataFrame(ends, columns=list(names)).to_parquet(file)
        printed = cli("lines", file, "--out", "run", "--alpha", alpha, *options)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("run/map.html").absolute().as_uri())
        assert len([url for url in requests if not url.startswith("data:")]) == 1
        return printed

    return run


def bundles(n_clusters):
    """Five short lines at each place of a grid of eight columns, 10 apart."""
    places = 10.0 * np.column_stack(np.divmod(np.arange(n_clusters), 8)[::-1]).repeat(5, axis=0)
    start = places + np.outer(np.arange(5 * n_clusters) % 5, [0, 0.4])
    return np.hstack([start, start + np.array([3, 0])])


def painted(page, label, figure="#map"):
    """Return the (x, y) of the pixels in a cluster's colour, with the numbers hidden."""
    image = page.locator(figure).screenshot(style="[id*=-number-] { display: none }")
    close = abs(imread(BytesIO(image))[..., :3] - to_rgb(pictures.colour(label))).max(axis=2) < 0.03
    return np.argwhere(close)[:, ::-1]


def boxes(page, selector):
    script = "all => all.map(e => e.getBoundingClientRect().toJSON())"
    return pd.DataFrame(page.eval_on_selector_all(selector, script))


@pytest.mark.parametrize(("media", "width"), [("screen", 1000), ("screen", 360), ("print", 680)])
def test_every_cluster_is_numbered_and_in_the_key(mapped, page, media, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    mapped(bundles(48), 2, file="a" * 80 + ".parquet")
    assert page.inner_text("h1") == "48 clusters in 240 lines"
    assert page.locator("[id^=map-number-] text").all_text_contents() == list(map(str, range(48)))
    assert page.locator("#clusters b").all_inner_texts() == list(map(str, range(48)))
    assert "at 11.5, 0.8" in page.locator("#clusters li").nth(1).inner_text()
    numbers = boxes(page, "[id^=map-number-] text")
    assert numbers["height"].min() > 7.5
    for a, b in combinations(numbers.itertuples(), 2):
        assert a.right <= b.left or b.right <= a.left or a.bottom <= b.top or b.bottom <= a.top
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    dots = "all => all.map(e => getComputedStyle(e)).map(s => [s.background, s.printColorAdjust])"
    colours, kept = zip(*page.eval_on_selector_all("#clusters .dot", dots), strict=True)
    assert (len(set(colours)), set(kept)) == (49, {"exact"})
    assert page.locator("#warning").count() == 0


def test_a_stray_line_does_not_blank_the_map_and_the_scale_is_true(mapped, page):
    ends = bundles(8) * np.tile([2, 1], 2) / 1111.95 + [10, 60, 10, 60]  # 100 m to a unit
    mapped(np.vstack([ends, [0, 0, 0.001, 0]]), 100, names=DEGREES)
    assert "1 line far from the rest reaches outside" in page.inner_text("#map figcaption")
    assert len(painted(page, -1, "#overview"))
    assert page.text_content("#map-scale-text").strip() == "2 km"
    two_km = painted(page, 2)[:, 0].mean() - painted(page, 0)[:, 0].mean()
    assert boxes(page, "#map-scale-bar")["width"][0] == pytest.approx(two_km, rel=0.03)


def test_no_segment_is_dropped_from_a_large_map(mapped, page):
    y = np.arange(120_000) % 2 * 40 + np.linspace(0, 5, 120_000)
    ends = np.column_stack([0 * y, y, 0 * y + 5, y])
    mapped(ends, 1)
    assert painted(page, 0)[:, 1].mean() > painted(page, 1)[:, 1].mean() + 100


def test_a_map_of_very_many_clusters_says_what_it_numbers(mapped, page):
    mapped(bundles(400), 2)
    n_numbered = page.locator("[id^=map-number-]").count()
    assert f"room to number {n_numbered} of 400 clusters" in page.inner_text("#map figcaption")
    assert page.locator("#clusters b").count() == 400


def test_lines_over_the_date_line_stay_together(mapped, page):
    ends = np.tile([179.9, 10, -179.9, 10], (5, 1)) + np.outer(np.arange(5), [0, 0.01] * 2)
    mapped(ends, 5000, names=DEGREES)
    assert page.text_content("#map-scale-text").strip() == "5 km"


@pytest.mark.parametrize("ends", [[[3, 3, 3, 3]] * 5, bundles(1) * 1e-200, bundles(1) * 1e200])
def test_a_map_of_any_extent_shows_its_lines(mapped, page, ends):
    mapped(ends, np.ptp(ends) or 1)
    assert page.inner_text("h1") == "1 cluster in 5 lines"
    assert page.locator("#map image").count()
    assert page.locator("[id^=map-number-]").count() == 1


@pytest.mark.parametrize(
    ("crossing", "cause"), [(True, "cross or touch"), (False, "lower --alpha")]
)
def test_one_cluster_that_holds_nearly_everything_is_explained(mapped, page, crossing, cause):
    y = np.arange(30.0)
    ends = np.column_stack([0 * y, y, 0 * y + 50, y[::-1] if crossing else y])
    printed = mapped(np.vstack([ends, [0, 50, 1, 50]]), 3)
    warning = json.loads(Path("run/summary.json").read_text())["warning"]
    assert warning.startswith("One cluster holds 30 of the 31 lines.")
    assert cause in warning
    assert warning in printed
    assert page.inner_text("#warning") == warning


def test_text_stays_text_in_the_page_and_in_a_figure(mapped, page):
    attack = "<img src=x onerror=alert(1)>$x^2$"
    mapped(bundles(2), 2, file=attack + ".parquet")
    assert attack in page.inner_text("body")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert "onerror" not in page.text_content("script")
    page.set_content(pictures.embedded("title", 2, lambda axes: axes.set_title(attack)))
    assert attack in page.locator("svg text").all_text_contents()
    assert page.locator("img, script").count() == 0


def test_any_of_200_clusters_is_found_and_the_map_zooms_and_moves(mapped, page):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    mapped(bundles(200), 2)
    assert {"x (units)", "y (units)"} <= set(page.locator("#map text").all_text_contents())
    status, whole = page.locator("#status"), page.locator("#sheet").screenshot()
    page.fill("#find", "163")
    expect(status).to_contain_text("163: 5 lines")
    pixels, frame = painted(page, 163, "#sheet"), page.locator("#sheet").bounding_box()
    assert np.ptp(pixels[:, 0]) > frame["width"] / 4
    page.locator("#clusters button").nth(199).click()
    expect(status).to_contain_text("199: 5 lines")
    page.click("#zoom-out", click_count=3)
    expect(page.locator("#sheet")).to_have_attribute("data-numbered", re.compile(r"^199,.*198"))
    before, frame = painted(page, 199, "#sheet"), page.locator("#sheet").bounding_box()
    page.mouse.move(frame["x"] + 300, frame["y"] + 200)
    page.mouse.down()
    page.mouse.move(frame["x"] + 240, frame["y"] + 230)
    page.mouse.up()
    page.evaluate("new Promise(requestAnimationFrame)")
    moved = np.median(painted(page, 199, "#sheet"), axis=0) - np.median(before, axis=0)
    assert moved == pytest.approx([-60, 30], abs=3)
    page.fill("#find", "200")
    expect(status).to_contain_text("No cluster")
    page.click("#reset")
    expect(status).to_contain_text("Double-click")
    assert (page.locator("#sheet").screenshot() == whole, errors) == (True, [])


def test_routes_are_drawn_with_their_direction_and_tracks(mapped, page):
    y = np.arange(6) * 1e-4
    west = np.column_stack([0 * y + 10.02, y, 0 * y + 10, y])
    both = np.vstack([west[:4], west[:4, [2, 3, 0, 1]]]) + np.array([0, 0.01, 0, 0.01])
    mapped(np.vstack([west, both]), 100, "--angle", 10, names=DEGREES)
    assert page.inner_text("h1") == "2 routes in 14 lines"
    texts = set(page.locator("#map text").all_text_contents())
    assert {"0: 6 lines", "1: 8 lines", "longitude (degrees)", "latitude (degrees)"} <= texts
    paths, arrows = boxes(page, "#map-paths path"), boxes(page, "#map-arrows path")
    assert (len(paths), len(arrows)) == (2, 3)
    assert arrows["left"][0] < paths["left"][0] < arrows["right"][0]
    page.dblclick("#sheet canvas")
    expect(page.locator("#status")).to_have_text("zoom 2×")
