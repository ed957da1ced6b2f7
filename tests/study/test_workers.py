import json
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from networks import scenario

import locmds

MINE = """\
import time
import numpy as np

def solve(network):
    time.sleep(0.004)
    return network.surface.foot(np.full(network.known.shape, network.range.mean()))[0]
"""


def numbers(table):
    return pd.DataFrame(table).drop(columns="seconds")


@pytest.fixture
def study(tmp_path):
    np.save(tmp_path / "hills.npy", np.random.default_rng(0).random((6, 6)))
    (tmp_path / "my_solver.py").write_text(MINE)
    keys = {
        "anchors": {"count": 5},
        "sources": {"count": 3},
        "solvers": ["my_solver:solve", "gmds"],
    }
    content = scenario(region={"surface": {"file": "hills.npy", "cell": 4}}, trials=300, **keys)
    (tmp_path / "study.yaml").write_text(json.dumps(content))
    return tmp_path / "study.yaml"


def test_a_cluster_that_loses_a_worker_gives_the_same_numbers(study):
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        alone, victim = locmds.run(study, workers=1), cluster.workers[0].pid

        def kill_when_busy():
            while cluster.scheduler.n_tasks < 5:
                time.sleep(0.01)
            time.sleep(0.3)
            os.kill(victim, signal.SIGKILL)

        killer = threading.Thread(target=kill_when_busy, daemon=True)
        killer.start()
        together = locmds.run(study, cluster=cluster.scheduler_address)
        assert not killer.is_alive()
        assert cluster.workers[0].pid != victim
    assert not alone.summary["failed"].any()
    pd.testing.assert_frame_equal(
        numbers(together.summary), numbers(alone.summary), check_exact=True
    )


def test_a_killed_run_resumes_and_a_changed_one_does_not_mix(study, tmp_path, cli):
    out = tmp_path / "out"
    command = [sys.executable, "-m", "locmds", "run", study, "--out", out, "--workers", "1"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and len(chunks := list(out.glob(".chunks/*/[0-9]*.npz"))) < 3:
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    chunks[0].write_bytes(b"torn")
    other = study.read_text().replace("300", "200")
    assert "unfinished study" in cli("run other.yaml --out out", 2, other_yaml=other).stderr
    resumed = locmds.run(study, out=out, workers=1)
    assert "taken from an earlier run" in resumed.notes[-1]
    pd.testing.assert_frame_equal(
        numbers(resumed.summary), numbers(locmds.run(study, workers=1).summary), check_exact=True
    )
    np.save(tmp_path / "hills.npy", np.zeros((6, 6)))
    assert "earlier run" not in "".join(locmds.run(study, out=out, workers=1).notes)
