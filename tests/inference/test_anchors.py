"""Wrong anchors are named and mended, and good ones are left alone."""

import numpy as np
import pytest
from click.testing import CliRunner
from sites import HALL, SIGMAS, Sites

import locmds
from locmds.cli.main import main
from locmds.core.convert import to_network
from locmds.inference.anchors import check
from locmds.solvers.ml import MaximumLikelihood
from locmds.starts.simple import range_map


def given_as(sites, anchors, stated=True):
    """The batch of a user who believes the anchors to be there."""
    batch = sites.batch(stated)
    batch.known[:, : sites.anchors] = anchors
    return batch


def located(sites, anchors, stated=True):
    return locmds.locate(to_network(given_as(sites, anchors, stated), 0))


def mended(estimate):
    return {(fault.cause, *fault.rows) for fault in estimate.faults if fault.mended}


def sigmas_off(estimate, sites):
    """Of the sources that are unique."""
    unique = estimate.status == "unique"
    misses = (estimate.positions - sites.truth[0])[unique]
    scaled = np.linalg.solve(estimate.covariance[unique], misses[..., None])[..., 0]
    return np.sqrt(np.vecdot(misses, scaled))


def shifted(anchors, moves):
    anchors = anchors.copy()
    for anchor, move in moves.items():
        anchors[anchor] += move
    return anchors


@pytest.fixture
def screenings(monkeypatch):
    """The number of nodes in each sample that has had a closer look."""
    sizes, screen = [], check.screen

    def counted(evidence, suspects):
        sizes.append(evidence.batch.nodes)
        return screen(evidence, suspects)

    monkeypatch.setattr(check, "screen", counted)
    return sizes


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize("kind", ["range", "tdoa", "azimuth"])
def test_a_moved_anchor_is_put_where_its_readings_say(kind, stated):
    sites, given = Sites.draw(HALL[:6], 25, 1, kind), shifted(HALL[:6], {4: (2.5, -1)})
    estimate = located(sites, given, stated)
    assert mended(estimate) == {("moved", 4)}
    assert estimate.status[4] == "anchor"
    assert estimate.positions[4] == pytest.approx(given[4])
    assert estimate.other[4] == pytest.approx(HALL[4], abs=0.3)
    assert np.isnan(estimate.other[[0, 1, 2, 3, 5]]).all()
    assert "anchor 4 is not at its given place" in estimate.findings[0]
    assert sigmas_off(estimate, sites).max() < 4


@pytest.mark.parametrize(
    ("kind", "peers"), [("range", False), ("range", True), ("tdoa", False), ("azimuth", False)]
)
def test_swapped_anchors_change_places(kind, peers):
    sites = Sites.draw(HALL[:6], 20, 1, kind, peers=peers)
    estimate = located(sites, HALL[[2, 1, 0, 3, 4, 5]], stated=False)
    assert mended(estimate) == {("swapped", 0, 2)}
    assert estimate.other[[0, 2]] == pytest.approx(HALL[[0, 2]])
    assert "anchors 0 and 2 are swapped" in estimate.findings[0]
    assert sigmas_off(estimate, sites).max() < 4


def test_several_faults_are_found_beside_blocked_links():
    given = shifted(HALL, {1: (-2, 1), 6: (1, 2)})[[0, 1, 2, 3, 5, 4, 6, 7]]
    estimate = located(Sites.draw(HALL, 20, 1).block(0.05), given)
    assert mended(estimate) == {("moved", 1), ("moved", 6), ("swapped", 4, 5)}


def test_offsets_of_devices_do_not_pass_for_a_move_among_four_anchors():
    estimate = located(Sites.draw(HALL[:4], 20, 1), shifted(HALL[:4], {0: (-1.5, -1)}), False)
    assert mended(estimate) == {("moved", 0)}


def test_an_anchor_that_reads_long_is_faulty_and_not_moved():
    sites = Sites.draw(HALL[:6], 20, 1)
    sites.values["range"][:, sites.links[:, 1] == 4] += 2
    estimate = located(sites, HALL[:6])
    assert mended(estimate) == {("faulty", 4)}
    assert np.isnan(estimate.other[4]).all()
    own = estimate.residuals["to"] == 4
    assert estimate.residuals["residual"][own] == pytest.approx(2, abs=0.4)
    assert not estimate.residuals["weight"][own].any()
    assert estimate.devices["offset"][4] == pytest.approx(2, abs=0.1)


def test_a_swap_that_equals_a_mirror_image_leaves_no_node_unique():
    """In a rectangle, to swap one side's ends is to mirror the site and swap the other side's."""
    corners = np.array([[0.0, 0], [14, 0], [14, 10], [0, 10]])
    sites = Sites.draw(corners, 20, 1, high=(6, 10))
    estimate = located(sites, corners[[1, 0, 2, 3]])
    assert {fault.rows for fault in estimate.faults} == {(0, 1), (2, 3)}
    assert set(estimate.status[4:]) == {"ambiguous"}
    errors = np.linalg.norm([estimate.positions, estimate.other] - sites.truth, axis=2)[:, 4:]
    assert errors.min(axis=0).max() < 0.4
    assert "about as well if instead" in estimate.findings[1]


def test_small_errors_of_every_anchor_blame_none(screenings):
    sites = Sites.draw(HALL[:6], 20, 6)
    delays = sites.rng.normal(0, 2 * SIGMAS["range"], (6, 6))
    sites.values["range"] += delays[:, sites.links[:, 1]]
    assert np.isnan(MaximumLikelihood().estimate(sites.batch(True)).other[:, :6]).all()
    assert screenings


@pytest.mark.parametrize("stated", [True, False])
def test_sound_sites_get_no_closer_look(screenings, stated):
    MaximumLikelihood().estimate(Sites.draw(HALL[:6], 20, 300).batch(stated))
    assert not screenings
    MaximumLikelihood().estimate(Sites.draw(HALL[:6], 20, 30).block(0.1).batch(stated))
    assert len(screenings) <= 2


def test_a_trial_does_not_depend_on_its_companions():
    given = np.stack([HALL[:6], shifted(HALL[:6], {3: (2, 0)}), HALL[[1, 0, 2, 3, 4, 5]]])
    batch = given_as(Sites.draw(HALL[:6], 15, 3), given)
    together = MaximumLikelihood().estimate(batch)
    assert np.isfinite(together.other[:, :6, 0]).sum(axis=1).tolist() == [0, 1, 2]
    for trial in range(3):
        alone = MaximumLikelihood().estimate(batch.take(slice(trial, trial + 1)))
        assert alone.positions[0] == pytest.approx(together.positions[trial], abs=1e-6)


def test_hypotheses_are_tried_on_a_sample_of_many_epochs(screenings):
    sites = Sites.draw(HALL[:6], 400, 1)
    estimate = located(sites, shifted(HALL[:6], {2: (1, 1)}))
    assert mended(estimate) == {("moved", 2)}
    assert estimate.other[2] == pytest.approx(HALL[2], abs=0.03)
    assert max(screenings) < 200


def under_a_ceiling(given, **options):
    rng = np.random.default_rng(3)
    truth = np.vstack(
        [np.column_stack([HALL, np.full(8, 3)]), rng.uniform(0, (14, 10, 1.5), (15, 3))]
    )
    links = np.argwhere(np.ones((8, 15))) + np.array([0, 8])
    ranges = rng.normal(np.linalg.norm(np.subtract(*truth[links.T]), axis=1), 0.03)
    anchors = np.column_stack([given, np.full(8, 3)])
    return locmds.locate(locmds.Network(anchors, links, range=ranges, range_sigma=0.03, **options))


def test_the_option_that_settles_the_side_of_a_ceiling_is_named():
    assert any("--z-max 3.00" in finding for finding in under_a_ceiling(HALL).findings)
    assert not any("--z-max" in finding for finding in under_a_ceiling(HALL, z_max=3).findings)


def test_a_limit_on_the_sources_does_not_pull_a_freed_anchor_down():
    estimate = under_a_ceiling(shifted(HALL, {5: (2, 0)}), z_max=2)
    assert estimate.other[5] == pytest.approx((*HALL[5], 3), abs=0.25)


def surveyed(folder, given):
    """The command's result for ranges among the anchors alone."""
    first, second = np.triu_indices(len(HALL), 1)
    ranges = np.random.default_rng(5).normal(
        np.linalg.norm(HALL[first] - HALL[second], axis=1), 0.03
    )
    rows = [f"A{a},A{b},{value}" for a, b, value in zip(first, second, ranges, strict=True)]
    (folder / "m.csv").write_text("\n".join(["from,to,range", *rows]))
    nodes = [f"A{k},{x},{y}" for k, (x, y) in enumerate(given)]
    (folder / "nodes.csv").write_text("\n".join(["id,x,y", *nodes]))
    files = [str(folder / "m.csv"), "--nodes", str(folder / "nodes.csv")]
    return CliRunner().invoke(main, ["locate", *files])


@pytest.mark.parametrize(
    ("given", "finding"),
    [
        (HALL, "8 anchor\nFitted"),
        (shifted(HALL, {3: (0, 9)}), "anchor A3 is not at its given place"),
        (shifted(HALL, {3: (0, 900)}), "so its y is 900.0"),
        (HALL / 0.3048, "if the nodes' coordinates were in feet"),
    ],
)
def test_ranges_among_anchors_check_a_survey(tmp_path, given, finding):
    result = surveyed(tmp_path, given)
    assert result.exit_code == 0
    assert finding in result.output


def test_units_are_suspected_in_a_large_network_too():
    network = to_network(given_as(Sites.draw(HALL, 2600, 1), HALL / 0.3048), 0)
    assert "were in feet" in locmds.locate(network).findings[-1]


def test_a_lost_decimal_point_is_found_without_a_sigma():
    estimate = located(
        Sites.draw(HALL[:6], 20, 1, "tdoa"), shifted(HALL[:6], {1: (1386, 0)}), False
    )
    assert estimate.other[1] == pytest.approx(HALL[1], abs=0.3)


def test_an_anchor_with_a_sigma_can_move_beyond_it():
    batch = given_as(Sites.draw(HALL[:6], 20, 1), shifted(HALL[:6], {4: (2, 1)}))
    network = to_network(batch, 0)
    network.anchor_sigma[:6] = 0.05
    assert mended(locmds.locate(network)) == {("moved", 4)}


def test_another_solver_gets_the_mended_anchors():
    sites = Sites.draw(HALL[:6], 12, 1, peers=True)
    estimate = locmds.locate(to_network(given_as(sites, HALL[[2, 1, 0, 3, 4, 5]]), 0), "smacof")
    assert estimate.positions[6:] == pytest.approx(sites.truth[0, 6:], abs=0.2)


def test_an_anchor_without_readings_does_not_bend_the_start():
    sites = Sites.draw(HALL[:5], 20, 20, peers=True)
    sites.values["range"][:, sites.links[:, 1] == 3] = np.nan
    start = range_map(sites.batch(True))
    assert np.median(np.linalg.norm(start - sites.truth, axis=2)[:, 5:]) < 0.15
