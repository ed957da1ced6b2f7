import numpy as np
import pytest
from networks import numerical_jacobian
from scipy import stats

from locmds.models import noise
from locmds.models.kinds import KINDS


@pytest.mark.parametrize("kind", KINDS)
def test_gradient_matches_finite_differences(kind):
    model, nodes = KINDS[kind].model, KINDS[kind].nodes

    def value(coordinates):
        return model.predict(np.arange(nodes)[None], coordinates.reshape(1, nodes, 3))[0]

    for points in np.random.default_rng(0).normal(size=(10, nodes, 3)):
        expected = numerical_jacobian(value, points.ravel())[0]
        assert model.linearise(points, 0.0)[1] == pytest.approx(expected, abs=1e-7)


DENSITIES = {
    noise.Gaussian(0.3): lambda d: stats.norm(d, 0.3),
    noise.Proportional(0.2): lambda d: stats.norm(d, 0.2 * d),
    noise.LogNormal(0.3): lambda d: stats.lognorm(0.3, scale=d),
    noise.Gamma(0.7): lambda d: stats.gamma(d * d / 0.49, scale=0.49 / d),
    noise.VonMises(0.5): lambda d: stats.vonmises(4, d),
}


@pytest.mark.parametrize("law", DENSITIES, ids=repr)
def test_law_agrees_with_scipy_and_with_its_own_information(law):
    value, density = np.full(200_000, 2.0), DENSITIES[law]
    sample = law.sample(value, np.random.default_rng(0))
    assert stats.kstest(sample[:5000], density(2.0).cdf).pvalue > 0.001
    score = law.score(sample, value)
    slope = (density(2 + 1e-6).logpdf(sample[:50]) - density(2 - 1e-6).logpdf(sample[:50])) / 2e-6
    assert score[:50] == pytest.approx(slope, abs=1e-5)
    assert score.var() == pytest.approx(np.mean(law.information(value)), rel=0.02)


@pytest.mark.parametrize(("degrees", "concentration"), [(10, 89.3), (20, 22.7), (30, 10.4)])
def test_bounding_angle_gives_the_published_concentration(degrees, concentration):
    law = noise.VonMises.from_bounding_angle(np.radians(degrees))
    assert law.sigma**-2 == pytest.approx(concentration, abs=0.06)
