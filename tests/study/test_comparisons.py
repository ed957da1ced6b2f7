"""Tables and figures that compare solvers."""

import json
import time
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from networks import ROOT, scenario
from numba.core.compiler_lock import global_compiler_lock

import locmds
from locmds.solvers import custom, ml

BOTH = {"range": {"sigma": 0.1}, "aoa": {"sigma_deg": 2}}


def centre(network):
    return np.full(network.known.shape, 5.0)


def half(network):
    return dict.fromkeys(network.ids[-8:], (5.0, 5.0))


@pytest.fixture(scope="module")
def study():
    keys = {"solvers": ["smacof", "super_mds", half], "sweep": {"seed": [1, 2]}}
    return locmds.run(scenario(trials=150, measurements=BOTH, **keys), per_node=True, workers=1)


def test_a_study_scores_what_was_returned_without_running_ml(monkeypatch):
    monkeypatch.setattr(ml, "infer", lambda *_: pytest.exit("ml was run"))
    solvers = ["smacof", "super_mds", centre, "dv_hop"]
    keys = {"trials": 5, "measurements": BOTH, "links": {"radius": 7}}
    summary = locmds.run(scenario(solvers=solvers, **keys)).summary
    assert summary["inconsistent"][:3].tolist() == [0, 0, 1]
    assert np.isnan(summary["crlb_own"][3])
    lone = locmds.run(scenario(anchors={"count": 1}, solvers=solvers[:2], **keys))
    assert not lone.summary["unplaced"].any()
    assert lone.summary["crlb_own"].tolist() == [np.inf, lone.summary["crlb"][1]]
    assert "A bound of inf" in lone.notes[0]
    assert locmds.plot_trial(lone, solver="smacof").axes


@pytest.mark.parametrize("anchors", [True, False])
def test_a_map_leaves_out_what_no_link_joins_to_it(anchors):
    places = [[1, 1], [2, 5], [6, 3], [7, 7], [90, 90], [91, 90]]
    keys = {"region": {"box": [99, 99]}, "sources": {"at": places}, "links": {"radius": 20}}
    keys |= {} if anchors else {"anchors": None}
    summary = locmds.run(scenario(trials=2, solvers=["classical_mds", "smacof"], **keys)).summary
    assert summary["unplaced"] == pytest.approx([1 / 3] * 2)
    assert summary["rmse"].max() < 0.3


def test_each_solver_has_the_bound_of_its_own_readings():
    solvers = ["smacof", "trilateration", {"super_mds": {"kernel": "reduced"}}]
    own = locmds.run(scenario(trials=1, measurements=BOTH, solvers=solvers)).summary["crlb_own"]
    trial = locmds.simulate(scenario(measurements=BOTH))
    net = trial.network
    chosen = [net.range > 0, (net.links < 4).any(axis=1), (net.links == 0).any(axis=1)]
    for found, rows, kinds in zip(own, chosen, [["range"]] * 2 + [net.readings], strict=True):
        columns = {kind: net.readings[kind][rows] for kind in kinds}
        sigmas = {"range_sigma": 0.1, "angle_sigma": np.radians(2)}
        part = locmds.Network(net.known, net.links[rows], **columns, **sigmas)
        assert found**2 == pytest.approx(
            np.einsum("naa->", locmds.crlb(part, trial.positions)) / 16
        )


def test_differences_are_paired_on_the_sources_that_both_placed(study):
    errors = pd.DataFrame(study.node_errors).query("seed == 2")
    errors = errors.pivot(index=["trial", "id"], columns="solver", values="error")
    rng = np.random.default_rng(0)
    for row in pd.DataFrame(study.differences).query("seed == 2").itertuples():
        squares = (errors[[row.solver, row.minus]].dropna() ** 2).groupby("trial").mean().to_numpy()
        assert row.difference == pytest.approx(np.sqrt(squares.mean(axis=0)) @ [1, -1])
        resampled = np.sqrt(rng.choice(squares, (2000, 150)).mean(axis=1)) @ [1, -1]
        width = row.difference_high - row.difference_low
        assert width == pytest.approx(2 * 1.976 * resampled.std(), rel=0.06)
    assert study.differences["sources"].tolist() == [2400, 1200, 1200] * 2


def test_errors_per_node_are_those_of_the_trial(study):
    rows = pd.DataFrame(study.node_errors).query(
        "seed == 1 and solver == 'smacof' and trial == 140"
    )
    trial = locmds.simulate(scenario(trials=150, seed=1, measurements=BOTH), 140)
    misses = locmds.locate(trial.network, "smacof").positions - trial.positions
    assert rows["id"].tolist() == trial.network.ids[4:]
    assert rows[["x", "y"]].to_numpy() == pytest.approx(trial.positions[4:])
    assert rows["error"].to_numpy() == pytest.approx(np.linalg.norm(misses[4:], axis=1), abs=1e-4)


def test_figures_show_each_bound_and_the_share_placed(study):
    above, below = locmds.plot_rmse(study).axes
    curves = {line.get_label(): line.get_ydata() for line in above.lines}
    assert curves["CRLB of smacof"] == pytest.approx(study.summary["crlb_own"][::3])
    assert curves["CRLB of super_mds"] == pytest.approx(study.summary["crlb"][1::3])
    assert [line.get_ydata()[0] for line in below.lines] == [100, 100, 50]
    assert [line.get_ydata()[-1] for line in locmds.plot_cdf(study).axes[0].lines] == [1, 1, 0.5]
    assert len(locmds.plot_rmse(pd.DataFrame(study.summary).query("solver != 'half'")).axes) == 1


def test_a_released_summary_can_be_drawn():
    [axes] = locmds.plot_rmse(pd.read_csv(ROOT / "tests/released/summary.csv")).axes
    assert axes.lines[-1].get_label() == "CRLB on all readings"


def test_figures_take_a_style_and_leave_none_behind(study):
    before = dict(matplotlib.rcParams)
    style = {"axes.prop_cycle": "cycler(color='rgb')", "figure.figsize": (3, 4)}
    figure = locmds.plot_cdf(study, style=style | {"axes.spines.top": True})
    assert [line.get_color() for line in figure.axes[0].lines] == list("rgb")
    assert figure.get_size_inches().tolist() == [3, 4]
    assert figure.axes[0].spines["top"].get_visible()
    assert dict(matplotlib.rcParams) == before
    with matplotlib.rc_context({"font.size": 14}):
        assert locmds.plot_rmse(study).axes[0].yaxis.label.get_fontsize() == 14


def test_optional_tables_are_written_resumed_and_not_left_over(cli, monkeypatch):
    monkeypatch.setattr("locmds.study.figures.draw_figures", lambda *_: None)
    two, one = (
        json.dumps(scenario(trials=3, solvers=solvers), default=list)
        for solvers in (["smacof", "classical_mds"], ["smacof"])
    )
    assert "nostyle" in cli("run s.yaml --out out --style nostyle", 2, s_yaml=two).stderr
    cli("run s.yaml --out out")
    texts = []
    for resumed in (False, True):
        assert ("earlier run" in cli("run s.yaml --out out --per-node").stderr) == resumed
        texts.append([Path(f"out/{n}.csv").read_text() for n in ("differences", "node_errors")])
    assert texts[0] == texts[1]
    assert texts[0][1].count("\n") == 1 + 2 * 3 * 16
    cli("run s.yaml --out out --overwrite", s_yaml=one)
    assert {path.stem for path in Path("out").glob("*.csv")} == {"summary", "trials"}


def test_seconds_leave_out_compiling_and_conversion(monkeypatch):
    clock, convert = [0.0], custom.to_network
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr("numba.core.event.timer", lambda: clock[0])

    def slow_conversion(*arguments):
        clock[0] += 100
        return convert(*arguments)

    def solve(network):
        with global_compiler_lock:
            clock[0] += 10
        clock[0] += 1
        return centre(network)

    monkeypatch.setattr(custom, "to_network", slow_conversion)
    assert locmds.run(scenario(trials=3, solvers=[solve]), workers=1).summary["seconds"] == [3]


def test_the_manual_goes_from_a_function_to_a_figure_and_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec((ROOT / "docs/compare.md").read_text("utf-8").split("```python")[1].split("```")[0], {})
    assert Path("rmse.pdf").read_bytes().startswith(b"%PDF")
    table = pd.read_csv("table.csv").pivot(index="links.radius", columns="solver")
    assert (table["rmse", "smacof"] < table["rmse", "mine"]).all()
    assert (table["rmse", "smacof"] / table["crlb_own", "smacof"]).between(0.9, 1.1).all()
