import numpy as np
import pytest
from networks import numerical_jacobian, readings, scenario
from scipy.special import i0e, i1e

import locmds


def finite_difference_bound(trial, anchor_sigma):
    network, truth = trial.network, trial.positions
    n, first = len(truth), 0 if anchor_sigma else int(network.is_anchor.sum())
    kappa = np.radians(10) ** -2

    def whitened(x):
        positions = np.vstack([truth[:first], x[n:].reshape(n - first, -1)])
        model, rows = readings(positions, network.links, x[:n]), []
        for kind, column in network.readings.items():
            information = 100 if kind == "range" else kappa * i1e(kappa) / i0e(kappa)
            centre = readings(truth, network.links, trial.headings)[kind]
            rows.append(np.sin(model[kind] - centre)[~np.isnan(column)] * np.sqrt(information))
        return np.concatenate([*rows, positions[:4].ravel() / anchor_sigma if anchor_sigma else []])

    jacobian = numerical_jacobian(whitened, np.append(trial.headings, truth[first:]))
    variances = np.diag(np.linalg.pinv(jacobian.T @ jacobian, rcond=1e-10))
    return np.sqrt(variances[-16 * network.dim :].sum() / 16)


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize(
    ("aoa", "anchors"),
    [(None, {}), ("common", {}), ("local", {}), (None, {"sigma": 0.2}), (None, {"at": []})],
)
def test_bound_matches_finite_differences(dim, aoa, anchors):
    study = scenario(dim, trials=3, links={"radius": 9})
    study["anchors"] |= anchors
    if aoa:
        study["measurements"]["aoa"] = {"sigma_deg": 10, "frame": aoa}
    expected = [
        finite_difference_bound(locmds.simulate(study, k), anchors.get("sigma")) for k in range(3)
    ]
    assert locmds.run(study).trials["crlb"] == pytest.approx(expected, rel=1e-5)


def test_bound_at_the_centre_of_a_square_is_sigma():
    summary = locmds.run(scenario(sources={"at": [[5, 5]]}, trials=2)).summary
    assert summary["crlb"] == pytest.approx([0.1])
