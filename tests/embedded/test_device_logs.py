import json
import os
import select
import subprocess
import sys

import numpy as np
import pytest

NODES = "id,x,y\n0,0,0\n1,10,0\n2,0,10\n"
TRUE = {"0": 5.0, "1": 65**0.5, "2": 45**0.5}  # from (3, 4)
MAUWB = (
    "AT+RANGE=tid:1,mask:07,seq:1,range:(500,806,671,0,0,0,0,0),ancid:(0,1,2,-1,-1,-1,-1,-1)\r\n"
)
LEC = b"DIST,3,AN0,000A,0.00,0.00,0.00,5.00,AN1,000B,10.00,0.00,0.00,8.06,AN2,000C,0.00,10.00,0.00,6.71\r\n"
BOTH = pytest.mark.parametrize("command", ["stream", "locate l.log"])


def tags(cli, command, layout, log, nodes=NODES, **files):
    done = cli(
        f"{command} --nodes n.csv --format {layout}", stdin=log, l_log=log, n_csv=nodes, **files
    )
    rows = [row for row in done.rows if row["status"] != "anchor"]
    return [row["id"] for row in rows], np.array(
        [[float(r[a] or "nan") for a in "xy"] for r in rows]
    )


def makerfabs(raw):
    """The firmware's lines: raw ranges, and after every second round their averages from zero."""
    rng, lines, past = np.random.default_rng(0), [], dict.fromkeys(TRUE, (0.0, 0.0))
    for turn in range(40):
        if turn % 2 == 0:
            links = [{"A": anchor, "R": f"{y[0]:.1f}"} for anchor, y in past.items()]
            lines.append(json.dumps({"links": links}, separators=(",", ":")))
        for anchor, length in TRUE.items():
            reading = rng.normal(length, 0.03)
            past[anchor] = (reading + sum(past[anchor])) / 3, past[anchor][0]
            lines += [f"from: {anchor}\t Range: {reading:.2f} m\t RX power: -60.00 dBm"] * raw
    return "\n".join(lines)


@BOTH
def test_running_averages_are_not_readings(cli, command):
    found = tags(cli, command, "arduino-dw1000", makerfabs(raw=True))[1]
    assert found == pytest.approx(np.tile([3, 4], (40, 1)), abs=0.12)


def test_averages_alone_count_once_they_have_risen(cli):
    found = tags(cli, "stream", "arduino-dw1000", makerfabs(raw=False))[1]
    found = found[~np.isnan(found[:, 0])]
    assert len(found) >= 12
    assert found == pytest.approx(np.tile([3, 4], (len(found), 1)), abs=0.5)
    one = '{"links":[{"A":"0","R":"5.0"},{"A":"1","R":"8.1"},{"A":"2","R":"6.7"}]}'
    assert tags(cli, "stream", "arduino-dw1000", one)[1][0] == pytest.approx([3, 4], abs=0.1)


@BOTH
def test_a_tag_is_not_the_anchor_of_its_number(cli, command):
    log = MAUWB.replace("806", "856")
    ids, found = tags(
        cli, f"{command} --calibration c.csv", "mauwb", log, c_csv="id,range_offset\n1,0.5\n"
    )
    assert ids == ["1" if command == "stream" else "T1"]
    assert found[0] == pytest.approx([3, 4], abs=0.02)


@BOTH
def test_mauwb_json_and_large_ids(cli, command):
    line = '{"id":5,"range":[500,806,671,0,0,0,0,0]}\n'
    assert tags(cli, command, "mauwb", line)[1][0] == pytest.approx([3, 4], abs=0.02)
    # The copy knows only the slots, which here are not the anchors' ids.
    log = MAUWB.replace("tid:1", "tid:5").replace("(0,1,2", "(8,1200,0") + line
    found = tags(cli, command, "mauwb", log, "id,x,y\n8,0,0\n1200,10,0\n0,0,10\n")[1]
    assert found == pytest.approx(np.array([[3, 4]]), abs=0.02)


@BOTH
def test_a_ublox_anchor_has_any_name(cli, command):
    log = '+UUDF:CCF9578E0D8A,-50,53,0,-50,37,"door 1","",15\n+UUDF:CCF9578E0D8A,-50,-30,0,-50,37,"Süd","",9\n'
    found = tags(cli, command, "ublox", log, "id,x,y,heading\ndoor 1,0,0,0\nSüd,10,0,180\n")[1]
    assert found[0] == pytest.approx([3, 4], abs=0.05)


def heard_until(device, ending):
    heard = b""
    while not heard.endswith(ending):
        assert select.select([device], [], [], 120)[0], heard
        heard += os.read(device, 100)
    return heard


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("redirected", [False, True])
def test_a_serial_port_is_woken_read_raw_and_missed(redirected):
    import termios

    device, port = os.openpty()
    command = [sys.executable, "-m", "locmds", "stream", "--format", "dwm1001", "--height", "0"]
    with subprocess.Popen(
        command + ["--port", os.ttyname(port), "--baud", "57600"] * (not redirected),
        stdin=port if redirected else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert heard_until(device, b"lec\r") == b"\r\rlec\r"
            assert termios.tcgetattr(port)[5] == (termios.B38400 if redirected else termios.B57600)
            os.write(device, LEC + b"\x04\r\n" + LEC)
            rows = [process.stdout.readline().split(",") for _ in range(3)]
            assert not select.select([device], [], [], 0)[0]  # no echo
        finally:
            os.close(device)
            os.close(port)
        errors = process.stderr.read()
    assert np.array(rows)[1:, 2:4].astype(float) == pytest.approx(np.tile([3, 4], (2, 1)), abs=0.01)
    assert process.returncode == 2
    assert "2 fixes; 1 lines skipped" in errors
    assert "unplugged" in errors


def test_a_port_that_is_not_there(cli):
    assert "No such file" in cli("stream --format dwm1001 --port missing", status=2).stderr
    assert "--port" in cli("stream --format dwm1001 --baud 9600", status=2).stderr
