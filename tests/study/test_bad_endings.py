"""Workers that differ, die or are left behind, and two studies in one folder."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from distributed import LocalCluster
from networks import scenario

import locmds
from locmds.cli.interrupts import ending_on_interrupt
from locmds.errors import WorkerError
from locmds.study.folder import claimed

SOLVERS = """\
import os, pathlib, time

def crash(network):
    os._exit(1)

def stall(network):
    pathlib.Path(f"{os.getpid()}.began").touch()
    time.sleep(60)
"""


def written(solver):
    Path("unwell.py").write_text(SOLVERS)
    return json.dumps(scenario(trials=200, solvers=[f"unwell:{solver}"]), default=list)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def scheduler():
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        yield cluster


def test_a_worker_with_another_locmds_is_refused(scheduler, tmp_path):
    (tmp_path / "locmds").mkdir()
    (tmp_path / "locmds/__init__.py").write_text(f"__version__ = '{locmds.__version__}'")
    (tmp_path / "locmds/arrays.py").write_text("def source_digest(): return bytes(32)")
    command = [sys.executable, "-m", "dask", "worker", scheduler.scheduler_address]
    command += ["--no-nanny", "--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as worker:
        try:
            with pytest.raises(WorkerError, match=r"has locmds \S+ \(source 00000000\)"):
                locmds.run(scenario(), cluster=scheduler.scheduler_address)
        finally:
            worker.kill()


def test_an_empty_cluster_is_announced_and_a_lost_one_is_an_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.yaml").write_text(written("crash"))
    command = [sys.executable, "-m", "dask", "scheduler", "--scheduler-file", "at.json"]
    command += ["--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as scheduler:
        try:
            wait_until(lambda: Path("at.json").exists() and Path("at.json").read_text()[-1:] == "}")
            address = json.loads(Path("at.json").read_text())["address"]
            command = [sys.executable, "-m", "locmds", "run", "s.yaml", "--cluster", address]
            with Path("said").open("w") as said:
                study = subprocess.Popen(command, stderr=said)
            wait_until(lambda: "has no workers" in Path("said").read_text())
        finally:
            scheduler.kill()
    assert study.wait(60) == 2
    assert f"the Dask scheduler at {address} was lost" in Path("said").read_text()
    assert "Traceback" not in Path("said").read_text()


def test_a_dead_worker_is_an_error(cli):
    message = cli("run s.yaml --workers 2", 2, s_yaml=written("crash")).stderr
    assert "a worker process died" in message


def test_a_running_study_holds_its_folder_and_a_killed_one_leaves_nothing_running(cli):
    Path("s.yaml").write_text(written("stall"))
    other = json.dumps(scenario(trials=2), default=list)
    command = [sys.executable, "-m", "locmds", "run", "s.yaml", "--out", "out", "--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as study:
        try:
            wait_until(lambda: any(Path().glob("*.began")))
            workers = psutil.Process(study.pid).children()
            refusal = cli("run o.yaml --out out --overwrite", 2, o_yaml=other).stderr
        finally:
            study.kill()
    assert "another study is running in out" in refusal
    assert len(workers) >= 2

    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    began = time.monotonic()
    wait_until(lambda: all(map(ended, workers)))
    assert time.monotonic() - began < 50  # not because the solver returned
    with claimed(Path("out"), None, overwrite=True):
        pass


def test_a_lost_ctrl_c_is_repeated_with_what_windows_has(monkeypatch):
    monkeypatch.delattr(signal, "pthread_kill")
    monkeypatch.setattr(os, "kill", None)
    for hook in ("excepthook", "unraisablehook"):
        monkeypatch.setattr(sys, hook, getattr(sys, hook))
    handler, caught = signal.getsignal(signal.SIGINT), []
    try:
        with pytest.raises(SystemExit, match="130"), ending_on_interrupt():
            for wait in (lambda: signal.raise_signal(signal.SIGINT), lambda: wait_until(bool)):
                try:
                    wait()
                except KeyboardInterrupt as error:
                    caught.append(error)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(caught) == 2


def test_a_fault_of_our_own_has_its_own_status(cli, monkeypatch):
    monkeypatch.setattr("locmds.study.runner.run", None)
    assert "TypeError" in cli("run s.yaml", 3, s_yaml="").stderr
