"""Ctrl-C, a full disk and a closed pipe, in real processes."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from networks import scenario

import locmds

LOCMDS = [sys.executable, "-m", "locmds"]
LOCATE = [*LOCMDS, "locate", "m.csv", "--nodes", "n.csv"]
BUFFERED = os.environ | {"PYTHONUNBUFFERED": ""}
# It loses the first Ctrl-C and disguises the second, as numba may.
STUBBORN = """\
import pathlib, time

def solve(network):
    try:
        pathlib.Path("began").touch()
        time.sleep(60)
    except KeyboardInterrupt:
        pass
    try:
        time.sleep(60)
    except KeyboardInterrupt as error:
        raise SystemError from error
"""


@pytest.fixture
def earlier(cli):
    files = {
        "m_csv": "from,to,range\nA,T,5\nB,T,8.06\nC,T,6.71\n",
        "n_csv": "id,x,y\nA,0,0\nB,10,0\nC,0,10\n",
    }
    cli("locate m.csv --nodes n.csv --out p.csv", **files)
    return Path("p.csv").read_text()


def finished(command, **options):
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, env=BUFFERED, **options)
    return done.returncode, done.stderr


def test_a_file_that_cannot_be_finished_leaves_the_earlier_one(earlier):
    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))

    # Without -B the cap would also cut the bytecode short, and break every later import.
    ending = finished([sys.executable, "-B", *LOCATE[1:], "--out", "p.csv"], preexec_fn=cap)
    assert ending == (2, f"Error: {Path('p.csv').resolve()}: File too large\n")
    assert Path("p.csv").read_text() == earlier
    assert not list(Path().glob(".*"))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("command", [LOCATE, [*LOCMDS, "--help"]])
def test_standard_output_on_a_full_disk(earlier, command):
    with Path("/dev/full").open("w") as full:
        assert finished(command, stdout=full) == (
            2,
            "Error: cannot write: No space left on device\n",
        )


def test_a_closed_pipe_ends_quietly(earlier):
    reader, writer = os.pipe()
    os.close(reader)
    assert finished(LOCATE, stdout=writer) == (1, "")
    os.close(writer)


def test_ctrl_c_ends_a_study_and_leaves_the_earlier_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    locmds.run(scenario(trials=2))  # so that the process need not compile
    Path("out").mkdir()
    Path("out/summary.csv").write_text("earlier")
    Path("stubborn.py").write_text(STUBBORN)
    Path("s.yaml").write_text(json.dumps(scenario(solvers=["stubborn:solve"]), default=list))
    command = [*LOCMDS, "run", "s.yaml", "--out", "out", "--overwrite"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not Path("began").exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        message = process.communicate(timeout=30)[1]
    assert (process.returncode, message.split()[-1]) == (130, "Interrupted.")
    assert "Traceback" not in message
    assert [path.read_text() for path in Path("out").rglob("*.*") if path.is_file()] == ["earlier"]
