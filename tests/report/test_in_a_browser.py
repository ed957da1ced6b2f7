"""Each kind of report, as a reader meets it in Chromium."""

import re
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import yaml

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="it needs chromium")

MARKUP = "</script><b>&amp; \"%{x}' $y$ 北"  # an id that must stay text
ANCHORS = {"A": (0, 0), "B": (20, 0), "C": (20, 12), "D": (0, 12), "E": (9, -1), "F": (11, 13)}
LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM)
        yield chromium
        chromium.close()


@contextmanager
def opened(browser, path, viewport):
    """Afterwards, checks that the page raised no error and asked for nothing but itself."""
    page, errors, requests = browser.new_page(viewport=viewport, offline=True), [], []
    page.on("console", lambda said: said.type == "error" and errors.append(said.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    page.wait_for_selector("#map .legend")
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
    page.close()
    assert not errors
    assert requests == [path.as_uri()]


def pixel(page, point):
    """Where a point of the map is in the window."""
    page.locator("#map").scroll_into_view_if_needed()
    return page.evaluate(
        """([x, y]) => {
            const map = document.getElementById("map"), box = map.getBoundingClientRect();
            const {xaxis: across, yaxis: up} = map._fullLayout;
            return [box.x + across._offset + across.l2p(x), box.y + up._offset + up.l2p(y)];
        }""",
        list(point),
    )


def hover(page, point):
    page.mouse.move(*pixel(page, point))
    label = page.locator("#map .hovertext")
    label.wait_for()
    return "\n".join(label.locator(".line").all_text_contents())


def numbers(pattern, text):
    return [float(number) for number in re.search(pattern, text).groups()]


def ranges(rows):
    """A table from (columns, position) pairs, with 2 cm of noise."""
    noise = np.random.default_rng(0)
    table = [
        columns | {"to": name, "range": np.hypot(*np.subtract(at, anchor)) + noise.normal(0, 0.02)}
        for columns, at in rows
        for name, anchor in ANCHORS.items()
    ]
    return pd.DataFrame(table).to_csv(index=False)


def places(points):
    table = pd.DataFrame([(name, *at) for name, at in points.items()], columns=["id", "x", "y"])
    return table.to_csv(index=False)


def test_a_site(browser, cli, tmp_path):
    truth = {MARKUP: (5, 4), "T2": (14, 8), "T3": (16, 2), "T4": (3, 10), "T5": (10, 6)}
    result = cli(
        "locate m.csv --nodes n.csv --truth t.csv --walls w.wkt --report r.html",
        m_csv=ranges([({"from": name}, at) for name, at in truth.items()]),
        n_csv=places(ANCHORS | {"C": (17, 15)}),
        t_csv=places(truth),
        w_wkt="LINESTRING (7 0, 7 7)",
    )
    row = next(row for row in result.rows if row["id"] == MARKUP)
    with opened(browser, tmp_path / "r.html", LAPTOP) as page:
        titles = page.locator("h2").all_text_contents()
        assert titles[:2] == ["Findings", "Map"]
        assert {"Devices", "Residuals", "Errors against the truth"} < set(titles)
        assert "anchor C is not at its given place" in page.locator("ul").inner_text()
        assert page.locator("section:has(h2:text('Devices')) td").first.inner_text() == "C"
        assert {"wall", "anchor", "unique", "95 % ellipse"} < set(
            page.locator("#map .legendtext").all_text_contents()
        )
        assert MARKUP in page.locator("#map .textpoint").all_text_contents()
        assert MARKUP in page.locator("td").all_text_contents()

        said = hover(page, truth[MARKUP])
        assert said.startswith(f"{MARKUP} (unique)")
        expected = [float(row[name]) for name in ("x", "y", "sd_x", "sd_y")]
        assert numbers(r"x (\S+), y (\S+)\nsd (\S+), (\S+) m", said) == pytest.approx(
            expected, abs=1e-3
        )

        [arrow] = page.evaluate("document.getElementById('map').layout.annotations")
        ends = [arrow[name] for name in ("ax", "ay", "x", "y")]
        assert ends == pytest.approx([17, 15, *ANCHORS["C"]], abs=0.2)
        assert page.locator("#map .annotation-arrow-g").count() == 1

        x, y = pixel(page, (0, 0))
        page.mouse.down()
        page.mouse.move(*np.add(pixel(page, truth[MARKUP]), (60, 0)), steps=3)
        page.mouse.up()
        assert pixel(page, (0, 0)) == pytest.approx([x + 60, y], abs=2)
        page.locator("#map [data-title='Zoom in']").click()
        assert pixel(page, (0, 0))[0] < x


def test_a_track(browser, cli, tmp_path):
    def at(time):
        return {MARKUP: (2 + time, 3), "cart": (18 - 0.5 * time, 9)}

    times = np.arange(0, 16.01, 0.25)
    rows = [({"time": 100 + t, "from": tag}, p) for t in times for tag, p in at(t).items()]
    cli("track m.csv --nodes n.csv --report r.html", m_csv=ranges(rows), n_csv=places(ANCHORS))
    with opened(browser, tmp_path / "r.html", PHONE) as page:
        assert "2 tags for 16.0 s" in page.locator("ul").inner_text()
        assert {MARKUP, "cart"} < set(page.locator("#map .legendtext").all_text_contents())
        said = hover(page, (10, 3))
        assert said.startswith(MARKUP)
        time, x = numbers(r"time (\S+)\nx (\S+),", said)
        assert x == pytest.approx(at(time - 100)[MARKUP][0], abs=0.1)

        def markers():
            boxes = page.locator("#map .scatterlayer .trace").last.locator(".point").all()
            boxes = [marker.bounding_box() for marker in boxes]
            return np.array([(b["x"] + b["width"] / 2, b["y"] + b["height"] / 2) for b in boxes])

        def expected(time):
            return pytest.approx(np.array([pixel(page, p) for p in at(time).values()]), abs=4)

        assert expected(0) == markers()
        play, pause = page.locator("#map .updatemenu-button").all()
        play.click()
        page.wait_for_function("document.getElementById('map').layout.sliders[0].active > 1")
        pause.click()  # which must raise no error
        page.wait_for_function("!document.getElementById('map')._transitionData._animationRaf")

        before = page.locator("#map .scatterlayer").inner_html()
        page.locator("#map .slider-rail-touch-rect").click(force=True)  # in its middle
        page.wait_for_function(
            "before => document.querySelector('#map .scatterlayer').innerHTML != before", arg=before
        )
        [time] = numbers(
            r"(\S+) s from the start", page.locator("#map .slider-group").text_content()
        )
        assert time == pytest.approx(8, abs=1)
        assert expected(time) == markers()


def test_a_study(browser, cli, tmp_path):
    scenario = {
        "title": MARKUP,
        "trials": 5,
        "region": {"box": [20, 13]},
        "anchors": {"count": 4, "layout": "corners"},
        "sources": {"at": {MARKUP: [5, 4], "T": [14, 8]}},
        "measurements": {"range": {"sigma": 0.1}},
        "sweep": {"measurements.range.sigma": [0.01, 0.02]},
        "solvers": ["classical_mds", {"smacof": {"label": MARKUP}}],
    }
    cli("run s.yaml --out out --workers 1", s_yaml=yaml.safe_dump(scenario))
    summary = pd.read_csv(tmp_path / "out/summary.csv")
    with opened(browser, tmp_path / "out/report.html", PHONE) as page:
        assert page.title() == page.locator("h1").inner_text() == MARKUP
        legend = page.locator("#rmse-0 .legendtext").all_text_contents()
        assert legend == ["classical_mds", MARKUP, "CRLB"]
        drawn = page.evaluate("document.getElementById('rmse-0').data.map(trace => trace.y)")
        expected = [summary.rmse[::2], summary.rmse[1::2], summary.crlb[::2]]
        assert np.array(drawn) == pytest.approx(np.array(expected), rel=1e-4)
        cells = page.locator("td:nth-child(3)").all_text_contents()
        assert list(map(float, cells)) == pytest.approx(list(summary.rmse), rel=1e-3)
        assert yaml.safe_load(page.locator("pre").inner_text())["sweep"] == scenario["sweep"]
        assert hover(page, (5, 4)).startswith(MARKUP)
