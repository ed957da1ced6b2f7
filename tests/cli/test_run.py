from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from locmds.limits import LIMITS

SCENARIO = """\
trials: 10
region: {box: [10, 10]}
anchors: {at: {0010: [0, 0], 0E15: [10, 0], no: [0, 10]}}
sources: {count: 5}
measurements:
  range: {sigma: 1e-3}
solvers: [ml]
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def test_run_writes_its_files_and_protects_them(cli, monkeypatch):
    cli("run s.yaml --out out", s_yaml=SCENARIO + "title: costs $5 or $\\bad{\n")
    first = contents("out")
    figures = {f"{name}.{kind}" for name in ("rmse", "cdf", "network") for kind in ("png", "pdf")}
    assert first.keys() == {"summary.csv", "trials.csv", "resolved.yaml", "report.html", *figures}
    other = SCENARIO.replace("1e-3", "0.5")
    assert "--overwrite" in cli("run o.yaml --out out", 2, o_yaml=other).stderr

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("locmds.study.figures.draw_figures", full_disk)
        assert "No space left" in cli("run o.yaml --out out --overwrite", 2).stderr
    assert contents("out") == first
    cli("run out/resolved.yaml --out out")
    assert contents("out")["trials.csv"] == first["trials.csv"]


def test_simulated_trial_is_the_one_in_the_study(cli):
    text = SCENARIO.replace("1e-3}", "0.1}\n  aoa: {sigma_deg: 3, frame: local}")
    cli("run s.yaml --out out", s_yaml=text)
    cli("simulate s.yaml --out trial --trial 7")
    result = cli(
        "locate trial/measurements.csv --nodes trial/nodes.csv --truth trial/truth.csv --plot p.png"
    )
    assert [row["id"] for row in result.rows[:3]] == ["0010", "0E15", "no"]
    error = (
        pd.DataFrame(result.rows[3:])[["x", "y"]].astype(float)
        - pd.read_csv("trial/truth.csv")[["x", "y"]]
    )
    rmse = np.sqrt((error**2).sum(axis=1).mean())
    assert rmse == pytest.approx(pd.read_csv("out/trials.csv").rmse[7], abs=1e-4)
    assert f"RMSE {rmse:.4g} m" in result.stderr
    assert "--overwrite" in cli("simulate s.yaml --out trial --trial 8", 2).stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "sigma:",
            "sigam:",
            "line 6: unknown key 'measurements.range.sigam'. Did you mean 'sigma'?",
        ),
        ("count: 5", "count: many", "line 4: sources.count: input should be a valid integer"),
        ("trials: 10", "trials: true", "line 1: trials: expected a number"),
        ("solvers: [ml]", "trials: 3", "line 7: duplicate key 'trials', first given on line 1"),
        (
            "1e-3",
            "-1",
            "line 6: measurements.range.sigma: input should be greater than or equal to 0",
        ),
        ("1e-3", ".nan", "line 6: measurements.range.sigma"),
        ("[ml]", "[ml, super_mds]", "line 7: super_mds needs azimuth or local_azimuth readings"),
        ("[ml]", "[smacoff]", "line 7: there is no solver 'smacoff'. Did you mean 'smacof'?"),
        ("[ml]", "[{smacof: {weigthed: true}}]", "Did you mean 'weighted'?"),
        ("[ml]", "[nowhere:solve]", "line 7: cannot load solver"),
        ("[10, 0]", "[10, 0, 1]", "line 3: [10.0, 0.0, 1.0] needs 2 coordinates"),
        ("solvers: [ml]", "sweep:\n  links.radios: [1]", "line 8: unknown key 'links.radios'"),
        ("solvers: [ml]", "sweep:\n  links.radius:\n  - 1\n  - -2", "line 10: links.radius"),
        ("{box: [10, 10]}", "{polygon: [[0, 0], [1, 1], [1, 0], [0, 1]]}", "Self-intersection"),
        ("{count: 5}", "{count: 5", "line 5"),
        ("[ml]", "!!python/object/apply:print [ml]", "not allowed"),
        ("[ml]", "&a [*a]", "nesting"),
        ("count: 5", "count: 1000000", "past the limit"),
    ],
)
def test_bad_scenario_names_the_line_and_the_cause(cli, old, new, message):
    error = cli("run s.yaml --out out", 2, s_yaml=SCENARIO.replace(old, new)).stderr
    assert "s.yaml" in error
    assert message in error
    assert not Path("out").exists()


def test_empty_lists_count_toward_the_limit_on_values(cli, monkeypatch):
    monkeypatch.setitem(LIMITS, "YAML values, with aliases expanded", 50)
    assert "past the limit of 50" in cli("run s.yaml", 2, s_yaml=str([[]] * 60)).stderr
