import numpy as np
import pandas as pd
import pytest
import yaml
from networks import ROOT, scenario

import locmds
from locmds.solvers import smacof
from locmds.solvers.classical_mds import ClassicalMds


def centre(network):
    return np.full(network.known.shape, 5.0)


def moody(network, limit):
    if network.range[-1] > limit:
        raise ArithmeticError("too far")
    return locmds.locate(network)


@pytest.mark.parametrize(
    ("keys", "most"),
    [
        ({"solvers": ["ml", "smacof"]}, 1.05),
        ({"dim": 3}, 1.08),
        ({"anchors": None}, 1.05),
        ({"anchors": {"count": 4, "layout": "corners", "sigma": 0.2}}, 1.05),
        ({"assume": {"range": "unknown"}}, 1.05),
        ({"sweep": {"measurements.range.law": ["proportional", "lognormal", "gamma"]}}, 1.15),
        (
            {
                "measurements": {"range": {"sigma": 0.3}, "aoa": {"sigma_deg": 5}},
                "solvers": ["super_mds"],
            },
            1.1,
        ),
        (
            {"measurements": {"range": {"sigma": 0.3}, "aoa": {"sigma_deg": 5, "frame": "local"}}},
            1.05,
        ),
    ],
    ids=str,
)
def test_solvers_reach_the_bound(keys, most):
    summary = pd.DataFrame(locmds.run(scenario(trials=600, **keys)).summary)
    assert (summary.rmse / summary.crlb).between(0.95, most).all(), summary.rmse / summary.crlb
    assert not summary.failed.any()
    assert not summary.unplaced.any()


def test_sigma_zero_is_exact():
    exact = {"range": {"sigma": 0}, "aoa": {"sigma_deg": 0}}
    solvers = ["classical_mds", "smacof", "super_mds", "ml"]
    study = locmds.run(scenario(measurements=exact, solvers=solvers))
    assert study.trials["worst"].max() < 1e-8
    assert not study.summary["crlb"].any()


def test_results_depend_on_neither_workers_nor_the_number_of_trials():
    one, two = (locmds.run(scenario(trials=300), workers=k) for k in (1, 2))
    pd.testing.assert_frame_equal(
        pd.DataFrame(one.trials), pd.DataFrame(two.trials), check_exact=True
    )
    assert locmds.run(scenario(trials=20)).trials["rmse"] == pytest.approx(one.trials["rmse"][:20])


def test_summary_is_that_of_the_simulated_trials_with_no_alignment():
    study = scenario(trials=30, solvers=[f"{__name__}:centre"])
    errors = np.array(
        [np.linalg.norm(locmds.simulate(study, k).positions[4:] - 5, axis=1) for k in range(30)]
    )
    [row] = pd.DataFrame(locmds.run(study).summary).itertuples()
    assert row.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert [row.median, row.p95] == pytest.approx(np.percentile(errors, [50, 95]), rel=1e-3)


def test_interval_holds_the_true_rmse_95_times_in_100():
    sweep = {"seed": list(range(150))}
    study = scenario(trials=30, sources={"at": [[5, 5]]}, sweep=sweep)
    summary = locmds.run(study).summary
    assert 0.89 <= ((summary["rmse_low"] < 0.1) & (summary["rmse_high"] > 0.1)).mean() <= 0.99


def test_failed_trials_are_counted_and_the_rest_see_the_same_draws():
    study = locmds.run(scenario(trials=40, solvers=["ml", {moody: {"limit": 5}}]))
    ours, theirs = (
        rows.set_index("trial") for _, rows in pd.DataFrame(study.trials).groupby("solver")
    )
    assert 0 < theirs.failed.sum() == study.summary["failed"][1] < 40
    assert theirs.rmse.dropna().to_numpy() == pytest.approx(ours.rmse[theirs.failed == 0], abs=1e-4)
    assert "ArithmeticError: too far" in study.notes[0]


def test_bound_is_labelled_when_the_noise_has_none():
    measurements = {"range": {"sigma": 0.1, "outliers": {"share": 0.05}}}
    study = locmds.run(scenario(trials=5, measurements=measurements))
    assert study.summary["bound"][0] == "CRLB without bias or outliers"


@pytest.mark.parametrize("path", sorted(ROOT.glob("scenarios/*.yaml")), ids=lambda path: path.stem)
def test_shipped_scenario_runs(path, monkeypatch):
    monkeypatch.chdir(path.parent)  # where its floor plan is
    summary = locmds.run(yaml.safe_load(path.read_text("utf-8")) | {"trials": 4}).summary
    assert not summary["failed"].any()
    assert np.isfinite(summary["rmse"]).all()


def test_a_batch_that_fails_where_no_single_trial_does_is_reported(monkeypatch):
    def place(self, batch):
        if batch.trials > 1:
            raise MemoryError("too many")
        return np.zeros(batch.known.shape)

    monkeypatch.setattr(ClassicalMds, "place", place)
    study = locmds.run(scenario(trials=5, solvers=["classical_mds"]))
    assert not study.summary["failed"].any()
    assert "on a batch" in study.notes[0]
    assert "MemoryError: too many" in study.notes[0]


def test_trials_that_did_not_converge_are_counted(monkeypatch):
    assert not locmds.run(scenario(trials=5, solvers=["smacof", "ml"])).notes
    monkeypatch.setattr(smacof, "_STEPS", 2)
    study = locmds.run(scenario(trials=5, solvers=["smacof"]))
    assert study.trials["unconverged"].all()
    assert "smacof did not converge in 5 of 5" in study.notes[0]
