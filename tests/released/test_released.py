"""Files that version 0.1.0 wrote still open, and mean what they meant."""

from pathlib import Path

import pandas as pd
import pytest

import locmds

HERE = Path(__file__).parent


def test_a_resolved_scenario_gives_its_summary_again():
    stored = pd.read_csv(HERE / "summary.csv")
    summary = pd.DataFrame(locmds.run(HERE / "resolved.yaml").summary)
    assert set(stored) <= set(summary)
    assert summary["solver"].tolist() == stored["solver"].tolist()
    for column in ("rmse", "median", "crlb"):
        assert summary[column].to_numpy() == pytest.approx(stored[column], rel=5e-3)


def test_a_calibration_still_corrects_offsets_headings_and_signs():
    network = locmds.read_network(
        HERE / "measurements.csv", HERE / "nodes.csv", calibration=HERE / "calibration.csv"
    )
    estimate = locmds.locate(network)
    assert estimate.positions[-1] == pytest.approx([3, 4], abs=1e-4)
    assert abs(estimate.residuals["residual"]).max() < 1e-4
