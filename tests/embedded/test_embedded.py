import ctypes
import json
import shutil

import cortex_m4
import numpy as np
import pytest
from networks import scenario
from scipy.optimize import least_squares

import locmds
from locmds.device.translate import to_c
from locmds.site.export import export_c

RNG = np.random.default_rng
BOX = np.array([[x, y, z] for x in (0, 10) for y in (0, 8) for z in (0, 3)], float)
FLAT = "id,x,y,z\n0A2E,7.94,8.03,0\n0E15,7.95,0,0\n0090,0,8.03,0\n1151,0,0,0\n"
DWM1001 = (
    "dwm> les\r\n0A2E[7.94,8.03,0.00]=3.38 0E15[7.95,0.00,0.00]=5.49 0090[0.00,8.03,0.00]=7.73 "
    "1151[0.00,0.00,0.00]=9.01 le_us=3082 est[6.97,5.17,-1.77,53]\r\n"
    "DIST,4,AN0,0A2E,7.94,8.03,0.00,3.44,AN1,0E15,7.95,0.00,0.00,5.68,AN2,0090,0.00,8.03,0.00,7.76,"
    "AN3,1151,0.00,0.00,0.00,8.73,POS,6.95,5.37,-1.97,52\r\n"
    "DIST,4,AN0,0A2E,7.94,8.03,0.00,3.44,AN1,0E15,7.95,0.00,0.00,5.68,AN2,0090,0.00,8.03,0.00,7.76,"
    "AN3,1151,0.00,0,AN3,1151,0.00,0.00,0.00,0.00\r\n"
)


def draws(count, faulty=False):
    rng = RNG(0)
    tags = rng.uniform(0.5, [9.5, 7.5, 2.5], (count, 3))
    ranges = rng.normal(np.linalg.norm(tags[:, None] - BOX, axis=2), 0.1)
    if faulty:
        ranges += (rng.random(ranges.shape) < 0.05) * rng.uniform(1, 5, ranges.shape)
        ranges[rng.random(ranges.shape) < 0.1] = np.nan
    return tags, ranges


def test_fix_and_its_deviations_match_scipy():
    tags, ranges = draws(20)
    found = locmds.Locator(BOX, 0.1).fix(ranges)
    for tag, row, position, sd in zip(tags, ranges, found.position, found.sd, strict=True):
        fit = least_squares(lambda x, row=row: (np.linalg.norm(BOX - x, axis=1) - row) / 0.1, tag)
        assert position == pytest.approx(fit.x, abs=1e-3)
        assert sd == pytest.approx(np.sqrt(np.diag(np.linalg.inv(fit.jac.T @ fit.jac))), rel=1e-2)


def test_outliers_gaps_and_verdicts():
    tag, locator = np.array([3, 4, 1]), locmds.Locator(BOX, 0.02)
    ranges = np.linalg.norm(BOX - tag, axis=1)
    found = locator.fix(ranges + np.array([0, 4, 0, np.nan, 0, 0, 1e5, 0]))
    assert found.position == pytest.approx(tag, abs=1e-4)
    assert (found.status, np.flatnonzero(found.set_aside).tolist()) == ("unique", [1, 6])
    for kept, status in (([0, 1], "underdetermined"), ([1, 3, 5, 7], "ambiguous")):
        assert locator.fix(np.where(np.isin(range(8), kept), ranges, np.nan)).status == status
    assert (
        locmds.Locator([(2, 4), (21, 13), (0, 42)], 0.5).fix([35, 45, 5]).status == "inconsistent"
    )
    assert (
        locmds.Locator([(0, 0, 0), (5, 0, 0), (9, 0, 0)]).fix([5, 20**0.5, 52**0.5]).status
        == "underdetermined"
    )


@pytest.mark.parametrize("known", [{"height": 1}, {"z_max": 3}])
def test_a_height_or_a_side_under_flat_anchors(known):
    found = locmds.Locator(BOX[1::2], **known).fix(np.linalg.norm(BOX[1::2] - [3, 4, 1], axis=1))
    assert found.position == pytest.approx([3, 4, 1], abs=1e-4)
    assert found.status == "unique"


def test_angles_alone_and_with_one_range():
    v = np.array([3, 4, 1]) - BOX
    angles = np.arctan2(v[:, 1], v[:, 0]), np.arctan2(v[:, 2], np.hypot(v[:, 0], v[:, 1]))
    assert locmds.Locator(BOX).fix(None, *angles).position == pytest.approx([3, 4, 1], abs=1e-3)
    assert locmds.Locator(BOX[:1, :2]).fix([5], angles[0][:1]).position == pytest.approx(
        [3, 4], abs=1e-3
    )


LOGS = {
    "qorvo": 'SESSION_INFO_NTF: {session_handle=1, n_measurements=4\n [mac_address=0x0001, status="SUCCESS", distance[cm]=500, RSSI[dBm]=-78.0];\n'
    ' [mac_address=0x0002, status="SUCCESS", distance[cm]=806];\n [mac_address=0x0003, status="SUCCESS", distance[cm]=671];\n [mac_address=0x0004, status="RX_TIMEOUT"]}\n{"Block":7, "resu\n',
    "arduino-dw1000": "blink\nfrom: 0001\t Range: 5.00 m\t RX power: -64.92 dBm\nfrom: 0002,\t Range: 8.06 m\nfrom: 0003\t Range: 6.71 m\n",
    "mauwb": "AT+RANGE=tid:7,mask:07,seq:1,range:(500,806,671,0,0,0,0,0),ancid:(0,1,2,-1,-1,-1,-1,-1)\nAT+RANGE=tid:7,mask:07,seq:2,range:(500,8\n",
    "ublox": '+UUDF:CCF9578E0D8A,-50,53,0,-50,37,"00000000000A","",15\n+UUDF:CCF9578E0D8A,-50,-30,0,-50,37,"00000000000B","",9,3\n+UUDF:CCF9\n',
}


@pytest.mark.parametrize("layout", LOGS)
def test_logs_in_stream_and_locate(cli, layout):
    ids = {"mauwb": "012", "ublox": ["00000000000A", "00000000000B", "C"]}.get(
        layout, ["0001", "0002", "0003"]
    )
    nodes = "id,x,y,heading\n{},0,0,0\n{},10,0,180\n{},0,10,0\n".format(*ids)
    live = cli(
        f"stream --nodes n.csv --format {layout} --output jsonl", stdin=LOGS[layout], n_csv=nodes
    )
    assert "1 fixes; 1 lines skipped" in live.stderr
    for row in (
        json.loads(live.stdout),
        cli(f"locate l.log --nodes n.csv --format {layout}", l_log=LOGS[layout]).rows[-1],
    ):
        assert [float(row["x"]), float(row["y"])] == pytest.approx([3, 4], abs=0.05)


@pytest.mark.parametrize("command", ["stream", "locate l.log"])
def test_a_torn_line_is_never_a_range(cli, command):
    rows = cli(f"{command} --format dwm1001", stdin=DWM1001, l_log=DWM1001).rows
    rows = [row for row in rows if row["status"] != "anchor"]
    assert [row["status"] for row in rows] == ["ambiguous"] * 2
    found = np.abs([[float(row[axis]) for axis in "xyz"] for row in rows])
    assert found == pytest.approx(
        np.array([[7.081, 5.218, 1.616], [6.907, 5.219, 1.778]]), abs=2e-3
    )


def test_float32_loses_nothing_but_rounding_does():
    solvers = ["ml", "embedded", {"embedded": {"quantum": 0.12**0.5, "label": "coarse"}}]
    rmse = locmds.run(scenario(sources={"count": 1}, trials=1000, solvers=solvers)).summary["rmse"]
    assert rmse[1:] / rmse[0] == pytest.approx([1, 2**0.5], rel=0.05)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_c_agrees_with_python_far_from_the_origin(tmp_path):
    locator, ranges = (
        locmds.Locator(BOX + np.array([4e5, 5e6, 90])),
        draws(2000, faulty=True)[1].astype("float32"),
    )
    export_c(locator, ['*/ "??/', "é\\", *"abcdef"], tmp_path)
    cortex_m4.run(
        tmp_path,
        "gcc",
        *cortex_m4.STRICT,
        "-O2",
        "-shared",
        "-fPIC",
        "locmds.c",
        "-o",
        "fix.so",
        "-lm",
    )
    fix, out = (
        ctypes.CDLL(str(tmp_path / "fix.so")).locmds_fix,
        np.zeros((len(ranges), 16), "float32"),
    )
    for row, result in zip(ranges, out, strict=True):
        fix(row.ctypes, result.ctypes)
    assert (
        np.isclose(out[:, 3:6], locator.fix(ranges).offset, 0, 1e-3, equal_nan=True)
        .all(axis=1)
        .mean()
        >= 0.99
    )


@pytest.mark.skipif(
    not (shutil.which("qemu-system-arm") and shutil.which("arm-none-eabi-gcc")),
    reason="needs ARM tools",
)
def test_self_test_on_a_cortex_m4(tmp_path):
    export_c(locmds.Locator(BOX), list("abcdefgh"), tmp_path)
    code, stack = cortex_m4.build(tmp_path)
    assert code <= 8000
    assert stack <= 1000
    assert "32 of 32" in cortex_m4.selftest(tmp_path)


def with_a_while_loop(x: float) -> float:
    while x > 1.0:
        x -= 1.0
    return x


def test_the_generator_refuses_unknown_syntax():
    with pytest.raises(NotImplementedError, match="while"):
        to_c(with_a_while_loop)
