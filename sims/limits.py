"""Input past each limit, under a cap of 4 GB and 30 seconds. Every row should be a refusal."""

import contextlib
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import row

import numpy as np
import openpyxl

STUDY = "region: {box: [10, 10]}\nmeasurements: {range: {sigma: 0.1}}\n"
FEW = STUDY + "sources: {count: 9}\n"
ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(25))
SCENARIOS = {
    "nodes": STUDY + "sources: {count: 6000000}\nlinks: {nearest: 3}",
    "readings": STUDY + "sources: {count: 20000}",
    "readings of a cluster": STUDY + "links: {radius: 0.1}\n"
    "sources: {count: 100000, layout: clustered, spread: 0.01}",
    "trials": FEW + "trials: 300000000",
    "sweep points": FEW + f"sweep: {{seed: {[*range(200)]}, trials: {[*range(1, 200)]}}}",
    "YAML size": FEW + "#" * 11_000_000,
    "YAML values": FEW + f"title: {[1] * 3_000_000}",
    "YAML aliases": ALIASES,
    "YAML nesting": "[" * 5_000_000,
}


def cases():
    for name, text in SCENARIOS.items():
        Path("study.yaml").write_text(text)
        yield name, "run study.yaml"
    Path("table.csv").write_text("from,to,range\nA,B," + "1" * 2_000_000)
    yield "line length", "locate table.csv"
    with Path("table.csv").open("wb") as file:
        file.truncate(3 * 10**9)
    yield "table size", "locate table.csv"
    np.lib.format.open_memmap("matrix.npy", "w+", float, (200_000, 200_000))
    yield "matrix size", "embed matrix.npy"
    Path("pairs.csv").write_text("".join(f"a{k},b{k},1\n" for k in range(100_000)))
    yield "matrix size, as pairs", "embed pairs.csv"
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "from"
    book.save("table.xlsx")
    yield "cells of a workbook", "locate table.xlsx"
    ring = "".join(f"{k},T{k},T{k + 1},1\n" for k in range(5000))
    Path("table.csv").write_text(f"time,from,to,range\n{ring}0,A,T0,1")
    Path("nodes.csv").write_text("id,x,y\nA,1,1")
    yield "tags that read each other", "track table.csv --nodes nodes.csv"
    Path("table.csv").write_text("time,from,to,range\n0,A,T,1\n1e9,A,T,1")
    yield "rows at a rate", "track table.csv --nodes nodes.csv --rate 10"
    Path("walls.wkt").write_text(
        f"LINESTRING ({', '.join(f'{k} {k % 2}' for k in range(200_000))})"
    )
    yield "wall segments", "locate table.csv --nodes nodes.csv --walls walls.wkt"
    np.save("terrain.npy", np.zeros((2500, 2500), np.float32))
    Path("table.csv").write_text("from,to,range\nA,B,1")
    Path("nodes.csv").write_text("id,x,y\nA,1,1")
    surface = "--surface terrain.npy --cell-size 1 --range-path geodesic"
    yield "faces", f"locate table.csv --nodes nodes.csv {surface}"


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    row("Limit", "Exit status", "Seconds", "Message")
    for name, command in cases():
        began, arguments = time.perf_counter(), [sys.executable, "-m", "locmds", *command.split()]
        done = subprocess.run(arguments, capture_output=True, text=True, timeout=30, preexec_fn=cap)
        row(name, done.returncode, time.perf_counter() - began, done.stderr.strip()[-130:])
