"""A solver's verdicts describe the readings that it uses and the positions that it returns."""

import numpy as np
import pytest
from networks import measure, points

import locmds

TRUTH = points()


def test_a_range_solver_gets_no_credit_for_angles():
    network = measure(TRUTH, "range", "azimuth", anchors=1, noise=0.05)
    assert set(locmds.locate(network).status[1:]) == {"unique"}
    found = locmds.locate(network, "smacof")
    assert set(found.status[1:]) == {"underdetermined"}
    assert "smacof does not use the azimuth readings." in found.findings
    assert set(found.residuals["kind"]) == {"range"}


@pytest.mark.parametrize("solver", ["smacof", "trilateration"])
def test_the_covariance_is_that_of_the_readings_used(solver):
    network = measure(TRUTH, "range", "azimuth", noise=0.05)
    rows = (network.links < 4).any(axis=1) | (solver == "smacof")
    used = locmds.Network(
        TRUTH[:4], network.links[rows], range=network.range[rows], range_sigma=0.05
    )
    found, best = locmds.locate(network, solver), locmds.locate(used)
    gap = found.positions - best.positions
    assert found.covariance == pytest.approx(
        best.covariance + gap[:, :, None] * gap[:, None], abs=1e-6
    )
    assert not found.devices["set_aside"].any()


@pytest.mark.parametrize("kinds", [["range"], ["range", "azimuth"], ["local_azimuth"]])
def test_positions_that_do_not_fit_are_inconsistent(kinds):
    network = measure(TRUTH, *kinds, noise=0.05)
    found = locmds.locate(network, lambda _: np.full(TRUTH.shape, 5.0))
    assert set(found.status[4:]) == {"inconsistent"}
    assert "do not fit" in found.findings[0]


def test_one_bad_position_accuses_no_neighbour_and_shows_in_the_residuals():
    network, returned = measure(TRUTH, noise=0.05), TRUTH.copy()
    returned[7] += 1
    found = locmds.locate(network, lambda _: returned)
    assert np.flatnonzero(found.status == "inconsistent").tolist() == [7]
    lengths = np.linalg.norm(np.diff(returned[network.links], axis=1), axis=2)[:, 0]
    assert found.residuals["residual"] == pytest.approx(network.range - lengths)


def test_outliers_count_against_no_position_that_is_right():
    network = measure(TRUTH, noise=0.05, links=np.stack(np.triu_indices(14, 1), axis=1))
    network.range[np.flatnonzero(network.links[:, 1] == 13)[:5]] += [3, 7, 5, 9, 4]
    found = locmds.locate(network, lambda _: TRUTH)
    assert set(found.status[4:]) == {"unique"}
    assert "Set aside" not in "".join(found.findings)


def test_a_mirror_image_that_the_bounds_rule_out_is_inconsistent():
    truth = points(3, 1)
    truth[:4, 2], truth[4, 2] = 3, 1
    mirrored = truth * [1, 1, -1] + [0, 0, 6]
    assert locmds.locate(measure(truth), lambda _: mirrored).status[4] == "ambiguous"
    assert locmds.locate(measure(truth, z_max=3), lambda _: mirrored).status[4] == "inconsistent"


def test_a_function_gets_only_what_it_says_it_uses():
    def solve(network):
        assert list(network.readings) == ["range"]
        return TRUTH

    network = measure(TRUTH, "range", "azimuth", anchors=1)
    assert "unique" not in locmds.locate(network, {solve: {"uses": ["range"]}}).status
    with pytest.raises(locmds.InputError, match="Did you mean 'range'"):
        locmds.locate(network, {solve: {"uses": "ranges"}})
