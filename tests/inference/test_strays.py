import numpy as np
import pytest

import locmds


@pytest.mark.parametrize("sigma", [0.1, None])
def test_gross_ranges_that_are_short_as_well_as_long_lead_no_node_astray(sigma):
    corners, links = np.array([(0, 0), (10, 0), (10, 10), (0, 10)]), np.argwhere(np.tri(20, k=-1))
    for seed in range(12):
        rng = np.random.default_rng(seed)
        truth = np.vstack([corners, rng.uniform(0, 10, (16, 2))])
        ranges = rng.normal(np.linalg.norm(np.subtract(*truth[links.T]), axis=1), 0.1)
        ranges = np.where(rng.random(190) < 0.2, rng.uniform(0, 14, 190), ranges)
        found = locmds.locate(locmds.Network(corners, links, range=ranges, range_sigma=sigma))
        assert np.linalg.norm(found.positions - truth, axis=1).max() < 0.4
