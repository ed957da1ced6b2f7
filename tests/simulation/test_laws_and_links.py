import numpy as np
import pytest
from networks import scenario
from scipy import special, stats

import locmds
from locmds.io.scenarios import read_scenario
from locmds.models.geometry import wrap
from locmds.models.kinds import KINDS
from locmds.models.noise import Gamma
from locmds.simulation.scene import draw

LAWS = """
import numpy as np

def late(distances, sigma, rng):
    return distances + sigma

class Logistic:
    def __init__(self, sigma):
        self.scale = sigma * np.sqrt(3) / np.pi
    def sample(self, distances, rng):
        return rng.logistic(distances, self.scale)
    def score(self, readings, distances):
        return np.tanh((readings - distances) / (2 * self.scale)) / self.scale
    def information(self, distances):
        return 1 / (3 * self.scale**2)
"""


def errors(spec, kind, trials=20):
    """(trials, m), and the nodes of each reading."""
    scene = draw(read_scenario(spec)[1][0].scenario, range(trials))
    readings = scene.batch.readings[kind]
    return readings.value - KINDS[kind].model.predict(
        readings.links, scene.positions
    ), readings.links


@pytest.mark.parametrize("degrees", [0.01, 30, 120])
def test_angles_between_edges_are_von_mises_and_exact_among_anchors(degrees):
    measured = {"range": {"sigma": 1}, "edge_angles": {"sigma_deg": degrees, "erasure": 0.3}}
    spec, count = scenario(measurements=measured), 0
    for kind in ("adoa", "edge_angle"):
        found, nodes = errors(spec, kind, 4)
        exact, count = nodes.max(axis=1) < 4, count + len(nodes)
        assert wrap(found[:, exact]) == pytest.approx(0, abs=1e-12)
        found = wrap(found[:, ~exact])
        assert np.isnan(found).mean() == pytest.approx(0.3, abs=0.015)
        law = stats.vonmises(np.radians(degrees) ** -2)
        assert stats.kstest(found[~np.isnan(found)], law.cdf).pvalue > 1e-3
    assert count == 190 * 189 / 2
    found, nodes = errors(spec, "range")
    assert (found == 0).all(axis=0).tolist() == (nodes.max(axis=1) < 4).tolist()


def test_an_exponential_bias():
    ranges = {"sigma": 0, "blocked": {"bias": 2, "law": "exponential", "share": 0.5}}
    found = errors(scenario(measurements={"range": ranges}), "range")[0]
    assert (found > 0).mean() == pytest.approx(0.5, abs=0.03)
    assert stats.kstest(found[found > 0], stats.expon(scale=2).cdf).pvalue > 1e-3


@pytest.mark.parametrize(("rule", "each"), [({}, 4), ({"nearest": 3}, 3)])
def test_links_between_anchors_and_sources_only(rule, each):
    trial = locmds.simulate(scenario(links={"between": "anchors_and_sources"} | rule))
    apart = np.linalg.norm(trial.positions[4:, None] - trial.positions[:4], axis=2)
    expected = {(a, 4 + s) for s, row in enumerate(apart.argsort()[:, :each]) for a in row}
    assert set(map(tuple, trial.network.links.tolist())) == expected


def test_a_users_own_law(tmp_path):
    (tmp_path / "laws_of_mine.py").write_text(LAWS)

    def study(law, sigma=0.1):
        (path := tmp_path / "study.yaml").write_text(
            "trials: 8\nregion: {box: [10, 10]}\nanchors: {count: 4, layout: corners}\n"
            f"sources: {{count: 5}}\nmeasurements:\n  range: {{sigma: {sigma}, law: '{law}'}}\n"
        )
        return path

    assert errors(study("laws_of_mine:late"), "range")[0] == pytest.approx(0.1)
    assert "Gaussian" in locmds.run(study("laws_of_mine:late")).summary["bound"][0]
    own, gaussian = (
        locmds.run(study(law)).summary for law in ("laws_of_mine:Logistic", "gaussian")
    )
    assert own["crlb"] / gaussian["crlb"] == pytest.approx(3 / np.pi)
    assert own["rmse"] == pytest.approx(own["crlb"], rel=0.25)
    for law, cause in (
        ("laws_of_mine:early", "cannot load noise law"),
        ("math:sin", "A law is a function"),
        ("gama", "Did you mean 'gamma'"),
    ):
        with pytest.raises(locmds.InputError, match=f"line 6: .*{cause}"):
            locmds.run(study(law))


def test_the_information_of_a_gamma_range_agrees_with_scipy():
    value = np.geomspace(1e-3, 1e3, 50)
    expected = 4 * value**2 * special.polygamma(1, value**2) - 3
    assert Gamma(1.0).information(value) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("between", ["all", "anchors_and_sources"])
def test_trials_without_any_link_place_nothing(between):
    measured = {"range": {"sigma": 0.1}, "edge_angles": {"sigma_deg": 5}}
    links, solvers = {"radius": 0.001, "between": between}, ["super_mds", "ml"]
    summary = locmds.run(
        scenario(trials=2, links=links, measurements=measured, solvers=solvers)
    ).summary
    assert summary["unplaced"].tolist() == [1, 1]
