"""Unknown nodes that keep one position over all epochs."""

import numpy as np
import pytest

import locmds

ANCHORS = {"A": (0, 0), "B": (10, 0), "C": (0, 10)}
BEACON, PATH = (8, 9), [(2, 3), (7, 2), (4, 6), (1, 7)]
LINKS = [(node, "T") for _ in PATH for node in "ABCS"]
RANGES = [np.hypot(*np.subtract(a, t)) for t in PATH for a in [*ANCHORS.values(), BEACON]]
EPOCHS = np.repeat(range(4), 4).tolist()


def test_a_beacon_with_one_range_an_epoch_is_placed_only_if_it_is_static():
    found = locmds.locate(locmds.Network(ANCHORS, LINKS, range=RANGES, epoch=EPOCHS, static=["S"]))
    assert list(zip(found.ids, found.epochs, strict=True))[3:5] == [("S", None), ("T", 0)]
    assert found.positions[3:] == pytest.approx(np.array([BEACON, *PATH]), abs=1e-5)
    assert set(found.status[3:]) == {"unique"}
    moving = locmds.locate(locmds.Network(ANCHORS, LINKS, range=RANGES, epoch=EPOCHS))
    assert set(moving.status[np.equal(moving.ids, "S")]) == {"underdetermined"}


def test_the_option_and_its_truth(cli):
    rows = zip(EPOCHS, LINKS, RANGES, strict=True)
    files = {
        "m_csv": "epoch,from,to,range\n" + "".join(f"{e},{a},{b},{r}\n" for e, (a, b), r in rows),
        "n_csv": "id,x,y\nA,0,0\nB,10,0\nC,0,10\n",
        "t_csv": "epoch,id,x,y\n0,S,8,10\n",
    }
    found = cli("locate m.csv --nodes n.csv --static S --truth t.csv", **files)
    assert [row["epoch"] for row in found.rows if row["id"] == "S"] == [""]
    assert "RMSE 1" in found.stderr
    assert "static names 'Z'" in cli("locate m.csv --nodes n.csv --static Z", 2).stderr
