import numpy as np
import pytest
import shapely
import yaml
from networks import ROOT, scenario

import locmds
from locmds.io.scenarios import read_scenario
from locmds.simulation.deployment import Site
from locmds.study.store import ChunkStore

WALLS = [[[3, 0], [3, 10]], [[7, 0], [7, 10]]]
WKT = "MULTILINESTRING ((3 0, 3 10), (7 0, 7 10))"
EXACT = {"range": {"sigma": 0}, "rss": {"sigma_db": 0}, "tdoa": {"sigma": 0}}


def walled(**region):
    return {"box": [10, 10], "walls": WALLS} | region


def crossed(trial, links):
    """(m, 2): which of the two walls lie between the ends of each link."""
    x = trial.positions[links, 0]
    return (x.min(axis=1, keepdims=True) < [3, 7]) & (x.max(axis=1, keepdims=True) > [3, 7])


def test_each_wall_adds_its_own_delay_and_loss_to_every_link_through_it():
    plain = locmds.simulate(scenario(region=walled(), measurements=EXACT))
    trial = locmds.simulate(
        scenario(region=walled(wall_delay=[0.2, 1], wall_loss_db=4), measurements=EXACT)
    )
    links, walls = trial.network.links, crossed(trial, trial.network.links)
    added = {kind: trial.network.readings[kind] - plain.network.readings[kind] for kind in EXACT}
    inside = ~np.isnan(added["range"]) & (links[:, 1] >= 4)  # links among anchors graze the walls
    delays = np.linalg.lstsq(walls[inside], added["range"][inside])[0]
    assert 0.2 < delays.min() < delays.max() - 0.01 < 1
    assert added["range"][inside] == pytest.approx(walls[inside] @ delays, abs=1e-9)
    assert added["rss"][inside] == pytest.approx(-4.0 * walls[inside].sum(axis=1), abs=1e-9)
    timed = ~np.isnan(added["tdoa"])
    to_reference = crossed(trial, np.column_stack([links[:, 0], trial.network.ref]))
    expected = walls @ delays - to_reference @ delays
    assert added["tdoa"][timed] == pytest.approx(expected[timed], abs=1e-9)


@pytest.mark.parametrize("end", [0, 10])
def test_a_link_that_grazes_the_end_of_a_wall_is_blocked(end):
    study = scenario(
        region=walled(walls=[[[5, 5], [5, end]]]),
        anchors={"at": [[1, 5]]},
        sources={"at": [[9, 5]]},
        measurements={"range": {"sigma": 0, "blocked": {"bias": 1}}},
    )
    assert locmds.simulate(study).network.readings["range"] == pytest.approx([9])


def test_solvers_get_the_walls_only_when_assumed():
    assert locmds.simulate(scenario(region=walled())).network.walls is None
    handed = locmds.simulate(scenario(region=walled(), assume={"walls": True})).network.walls
    assert [line.tolist() for line in handed.lines[1:]] == WALLS


def test_a_floor_plan_is_found_beside_its_scenario_and_a_change_to_it_is_noticed(tmp_path):
    path, plan = tmp_path / "study.yaml", tmp_path / "plan.wkt"
    study = scenario(region=walled(walls="plan.wkt", wall_delay=1), anchors={"count": 3})
    path.write_text(yaml.safe_dump(study))
    plan.write_text(WKT)
    inline = locmds.simulate(study | {"region": walled(wall_delay=1)}).network
    assert (locmds.simulate(path).network.readings["range"] == inline.readings["range"]).all()

    def store():
        return ChunkStore(tmp_path / "out", "study", read_scenario(path)[1], False, False)

    store().save(0, {})
    assert store().has(0)
    plan.write_text(WKT.replace("7", "8"))
    assert not store().has(0)


def test_walls_alone_give_the_floor_that_they_enclose():
    def floor(walls):
        study = scenario(region={"walls": walls}, anchors={"count": 3})
        return Site(read_scenario(study)[1][0].scenario.region).floor

    l_shape = shapely.Polygon([(0, 0), (28, 0), (28, 12), (16, 12), (16, 20), (0, 20)])
    assert floor(ROOT / "scenarios/office.wkt").symmetric_difference(l_shape).area < 1e-6
    assert floor(WALLS).equals(shapely.box(3, 0, 7, 10))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"region": {"box": [10, 10], "wall_delay": 1}}, "region.wall_delay needs walls"),
        ({"assume": {"walls": True}}, "assume.walls needs walls"),
        ({"region": walled(), "anchors": None, "assume": {"walls": True}}, "needs anchors"),
        ({"region": walled(wall_loss_db=-3)}, "cannot be negative"),
        ({"region": walled(walls="missing.wkt")}, "missing.wkt: No such file"),
        ({"region": {"walls": WALLS[:1]}}, "lie on one line"),
    ],
)
def test_walls_that_make_no_sense_are_refused(keys, cause):
    with pytest.raises(locmds.InputError, match=cause):
        locmds.simulate(scenario(**keys))
