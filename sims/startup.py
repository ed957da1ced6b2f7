"""Whole-process times of `locate` over that of importing sklearn.manifold. Usage: startup.py
FOLDER"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import race, row

folder = Path(sys.argv[1])
locate = ["-m", "locmds", "locate", folder / "measurements.csv", "--nodes", folder / "nodes.csv"]

with tempfile.TemporaryDirectory() as cache:

    def python(*arguments):
        settings = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=settings)

    began = time.perf_counter()
    python(*locate)
    first = time.perf_counter() - began
    seconds, _ = race(
        {
            "import sklearn.manifold": lambda: python("-c", "import sklearn.manifold"),
            "locate, warm": lambda: python(*locate),
            "--help": lambda: python("-m", "locmds", "--help"),
        }
    )
for name, taken in (seconds | {"locate, first run": first}).items():
    row(name, taken, taken / seconds["import sklearn.manifold"])
