import numpy as np
import pytest
from networks import scenario
from scipy.spatial.transform import Rotation

import locmds

LOCATORS = {"frame": "local", "at": "anchors", "anchor_headings": "known", "sigma_deg": 1}


def test_angles_are_read_in_each_devices_own_frame():
    aoa = {"frame": "local", "sigma_deg": 0, "pitch_deg": [-80, -20], "roll_deg": 30}
    trial = locmds.simulate(scenario(3, measurements={"aoa": aoa}), 3)
    network = trial.network
    (reader, seen), (pitch, roll) = network.links.T, network.tilts.T
    assert -80 < np.degrees(pitch.min()) < np.degrees(pitch.max()) - 30 < -50
    assert np.degrees(roll) == pytest.approx(30)
    turns = Rotation.from_euler("ZYX", np.column_stack([trial.headings, -pitch, roll])[reader])
    x, y, z = turns.inv().apply(trial.positions[seen] - trial.positions[reader]).T
    assert network.readings["local_azimuth"] == pytest.approx(np.arctan2(y, x))
    assert network.readings["elevation"] == pytest.approx(np.arctan2(z, np.hypot(x, y)))


def test_locators_that_face_the_floor_reach_the_bound():
    study = scenario(
        3,
        anchors={"count": 4, "layout": "grid", "z": 3},
        sources={"count": 1, "z": [0, 1.5]},
        measurements={"aoa": LOCATORS | {"pitch_deg": -90}},
        trials=400,
    )
    assert not locmds.simulate(study).network.tilts[4:].any()
    summary = locmds.run(study, workers=1).summary
    assert summary["rmse"] == pytest.approx(summary["crlb"], rel=0.1)


@pytest.mark.parametrize(
    ("dim", "keys", "cause"),
    [
        (2, {"pitch_deg": 10}, "3-D region"),
        (3, {"roll_deg": 10, "frame": "common"}, "frame: local"),
        (3, {"pitch_deg": 100}, "between -90 and 90"),
    ],
)
def test_a_tilt_that_makes_no_sense_is_refused(dim, keys, cause):
    with pytest.raises(locmds.InputError, match=cause):
        locmds.simulate(scenario(dim, measurements={"aoa": LOCATORS | keys}))
