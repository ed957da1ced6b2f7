"""A report of 100,000 positions against the figure of the same solve: seconds, and its size."""

import tempfile
from dataclasses import replace
from pathlib import Path

import common

import numpy as np

import locmds
from locmds.core.convert import to_batch
from locmds.plot.network import plot_network
from locmds.plot.paths import TrackView
from locmds.plot.style import save
from locmds.plot.track import plot_track
from locmds.plot.view import NetworkView, status_codes
from locmds.report.site import Solved, write_site_report
from locmds.report.track import write_track_report
from locmds.simulation.track_scores import Paths, compare

COUNT, SIGMA = 100_000, 0.1
ANCHORS = {"A": (0, 0), "B": (40, 0), "C": (40, 30), "D": (0, 30)}


def network_of(tags, truth, **when):
    """Each row of the truth ranges to every anchor."""
    ranges = np.linalg.norm(truth[:, None] - list(ANCHORS.values()), axis=2).ravel()
    ranges += np.random.default_rng(1).normal(0, SIGMA, len(ranges))
    links = [(tag, anchor) for tag in tags for anchor in ANCHORS]
    when = {name: np.repeat(values, len(ANCHORS)) for name, values in when.items()}
    return locmds.Network(ANCHORS, links, range=ranges, range_sigma=SIGMA, **when)


def view_of(estimate):
    codes = status_codes(estimate.status)
    return NetworkView(estimate.ids, estimate.positions, estimate.covariance, codes, estimate.other)


def site(figure, page):
    truth = np.random.default_rng(0).uniform((2, 2), (38, 28), (COUNT, 2))
    network = network_of([f"T{k}" for k in range(COUNT)], truth)
    estimate = locmds.locate(network)
    truth, links = np.vstack([list(ANCHORS.values()), truth]), to_batch(network).ends[:, :2]
    view = replace(view_of(estimate), truth=truth, links=links)
    return {
        "figure": lambda: save(plot_network(view, "site"), figure),
        "report": lambda: write_site_report(page, Solved("site", network, estimate), view),
    }


def track(figure, page, tags=4):
    rounds, number = np.divmod(np.arange(COUNT), tags)
    ids, times = [f"T{k}" for k in number], rounds / 10
    truth = (20, 15) + (16, 12) * np.sin(np.outer(times, (0.05, 0.071)) + number[:, None])
    network = network_of(ids, truth, time=times)
    estimate = locmds.track(network)
    found = Paths(estimate.ids, estimate.times, estimate.positions)
    comparison = compare(found, Paths(ids, times, truth), ANCHORS, reflection=True)
    nodes, solved = view_of(estimate), Solved("track", network, estimate)

    def view():  # anew each time, since it keeps what it has worked out
        return TrackView(nodes, estimate.times, comparison)

    return {
        "figure": lambda: save(plot_track(view(), "track"), figure),
        "report": lambda: write_track_report(page, solved, view()),
    }


if __name__ == "__main__":
    common.row("100,000 positions", "figure (s)", "report (s)", "ratio", "MB", "says 'sample'")
    with tempfile.TemporaryDirectory() as folder:
        figure, page = Path(folder, "figure.png"), Path(folder, "report.html")
        for case in (site, track):
            seconds = common.race(case(figure, page))[0]
            said = "sample:" in page.read_text("utf-8").partition("</head>\n<body>")[2]
            ratio, size = seconds["report"] / seconds["figure"], page.stat().st_size / 1e6
            common.row(case.__name__, *seconds.values(), ratio, size, said)
