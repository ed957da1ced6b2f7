"""Every feature through Python and through the command line, at three sizes.

Usage: timings.py [WORD...] runs the cases whose names hold one of the words. A cell has the
seconds in Python, and then those of the whole command.
"""

import contextlib
import logging
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from common import row

import numpy as np
import openpyxl
import rasterio
import trimesh
import yaml
from scipy.spatial.distance import pdist, squareform

import locmds
from locmds.core.walls import Walls
from locmds.io.floor_plans import write_walls
from locmds.io.results import write_network
from locmds.io.tables import write_table

SEED = 31
RANGES, ANGLES = {"range": {"sigma": 0.1}}, {"aoa": {"sigma_deg": 3}}
READINGS = {
    "ranges": RANGES,
    "blocked ranges": {"range": {"sigma": 0.1, "blocked": {"share": 0.1, "bias": [1, 5]}}},
    "angles": ANGLES,
    "ranges and angles": RANGES | ANGLES,
    "ranges and local angles": RANGES | {"aoa": {"sigma_deg": 3, "frame": "local"}},
    "RSS": {"rss": {"sigma_db": 2}},
    "TDoA": {"tdoa": {"sigma": 0.1}},
}
NODES, TAGS, POINTS = (20, 300, 3000), (10, 2000, 20_000), (20, 300, 3000)
ROWS, VERTICES = (100, 20_000, 200_000), (3, 4, 5)
FILES = "measurements.csv --nodes nodes.csv --out positions.csv"


def network(n, readings, surface=None):
    """A node per square metre, with about twelve links each."""
    return {
        "seed": SEED,
        "region": {"surface": surface} if surface else {"box": [n**0.5] * 2},
        "anchors": {"count": max(4, n // 20)},
        "sources": {"count": n - max(4, n // 20)},
        "links": {"radius": 2.5 if n < 100 else 2.05},
        "measurements": readings if surface else READINGS[readings],
    }


def one_room(readings):
    return {
        "seed": SEED,
        "region": {"box": [20, 20]},
        "anchors": {"count": 8, "layout": "perimeter"},
        "sources": {"count": 1},
        "measurements": READINGS[readings],
    }


def written(scenario):
    drawn = locmds.simulate(scenario)
    write_network(Path(), drawn.network, drawn.positions, drawn.headings, drawn.times)
    return drawn.network


def solver(name, readings, n):
    found = written(network(n, readings))
    return partial(locmds.locate, found, name), f"locate {FILES} --solver {name}"


def epochs(readings, n):
    """One tag at many times, with no sigma stated."""
    rng = np.random.default_rng(SEED)
    anchors, tag = rng.uniform(0, 20, (8, 2)), rng.uniform(0, 20, (n, 1, 2))
    vectors = tag - anchors
    lengths = rng.normal(np.linalg.norm(vectors, axis=2), 0.1)
    names = [f"A{k}" for k in range(8)]
    links = {"epoch": np.arange(n).repeat(8), "from": names * n, "to": ["T"] * 8 * n}
    late = (rng.random((n, 8)) < 0.1) * rng.uniform(1, 5, (n, 8))
    azimuth = np.degrees(np.arctan2(vectors[..., 1], vectors[..., 0]))
    columns = {
        "ranges": {"range": lengths},
        "blocked ranges": {"range": lengths + late},
        "angles": {"azimuth": rng.normal(azimuth, 3)},
        "RSS": {"rss": rng.normal(-40 - 25 * np.log10(np.abs(lengths)), 2)},
        "TDoA": {"tdoa": np.where(np.arange(8), lengths - lengths[:, :1], np.nan)},
    }[readings]
    if readings == "TDoA":
        links |= {"from": links["to"], "to": links["from"], "ref": ["A0"] * 8 * n}
    write_table("measurements.csv", links | {k: v.ravel() for k, v in columns.items()})
    write_table("nodes.csv", {"id": names, "x": anchors[:, 0], "y": anchors[:, 1]})
    found = locmds.read_network("measurements.csv", "nodes.csv")
    return partial(locmds.locate, found), f"locate {FILES}"


def office(plan, n):
    """Epochs in 100 rooms, whose 200 walls each add a delay. A tag hears 8 of 49 anchors."""
    rng, steps = np.random.default_rng(SEED), range(0, 100, 10)
    lines = [[(x, y), (x + dx, y + 8 - dx)] for x in steps for y in steps for dx in (0, 8)]
    anchors = np.mgrid[2:97:7j, 2:97:7j].reshape(2, -1).T + rng.uniform(-1, 1, (49, 2))
    places = np.vstack([anchors, rng.uniform(1, 99, (n, 2))])
    apart = np.linalg.norm(places[49:, None] - anchors, axis=2)
    epoch, heard = np.arange(n).repeat(8), apart.argsort(axis=1)[:, :8].ravel()
    _, link, wall = Walls.of(lines).crossings(np.column_stack([heard, 49 + epoch]), places[None])
    delays = np.bincount(link, rng.uniform(0.1, 0.5, 200)[wall], 8 * n)
    ranges = rng.normal(apart[epoch, heard] + delays, 0.05)
    write_table(
        "measurements.csv", {"epoch": epoch, "from": heard, "to": ["T"] * 8 * n, "range": ranges}
    )
    write_table("nodes.csv", {"id": range(49), "x": anchors[:, 0], "y": anchors[:, 1]})
    write_walls(Path("walls.wkt"), Walls.of(lines))
    found = locmds.read_network("measurements.csv", "nodes.csv", walls=lines if plan else None)
    return partial(locmds.locate, found), f"locate {FILES}" + " --walls walls.wkt" * plan


def moving(readings, tags, causal, n):
    """About n readings of random walks among 8 anchors."""
    motion = {"duration": n / (40 * tags), "rate": 5, "speed": 1}
    site = one_room(readings) | {"sources": {"count": tags}, "motion": motion}
    found = written(site)
    return partial(locmds.track, found, causal=causal), f"track {FILES}" + " --causal" * causal


def hills(side, cells=200):
    x, y = np.mgrid[:cells, :cells] * side / cells
    return 0.8 * np.sin(x / 2) * np.cos(y / 3), side / (cells - 1)


def on_surface(kind, path, n):
    radius = (n / 4 / np.pi) ** 0.5
    if kind == "sphere":
        spec, option = {"sphere": radius}, f"sphere:{radius}"
    elif kind == "terrain":
        heights, cell = hills(n**0.5)
        np.save("hills.npy", heights)
        spec, option = {"file": "hills.npy", "cell": cell}, f"hills.npy --cell-size {cell}"
    else:
        trimesh.creation.icosphere(5, radius).export("ball.ply")
        spec, option = {"file": "ball.ply"}, "ball.ply"
    found = written(network(n, {"range": {"sigma": 0.1, "path": path}}, spec))
    command = f"locate {FILES} --solver gmds --surface {option} --range-path {path}"
    return partial(locmds.locate, found, "gmds"), command


def study(readings, trials):
    scenario = network(20, readings) | {"trials": trials, "links": {}}
    Path("study.yaml").write_text(yaml.safe_dump(scenario))
    command = "run study.yaml --workers 1 --out study"
    return partial(locmds.run, scenario, workers=1), command


def sparse_study(n):
    scenario = network(n, "ranges") | {"trials": 20}
    Path("study.yaml").write_text(yaml.safe_dump(scenario))
    return partial(locmds.run, scenario, workers=1), "run study.yaml --workers 1 --out study"


def simulate(n):
    Path("site.yaml").write_text(yaml.safe_dump(network(n, "ranges and angles")))
    return partial(locmds.simulate, "site.yaml"), "simulate site.yaml --out site"


def distances(n):
    points = np.random.default_rng(SEED).normal(size=(n, 5)) * [3, 2, 1, 1, 1]
    np.save("matrix.npy", matrix := squareform(pdist(points)))
    return points, matrix


def embed(method, n):
    call = partial(locmds.embed, distances(n)[1], method=method)
    return call, f"embed matrix.npy --method {method} --out map.csv"


def features(metric, n):
    points = np.abs(distances(n)[0])
    write_table("features.csv", {f"f{k}": column for k, column in enumerate(points.T)})
    call = partial(locmds.embed, points, metric=metric)
    return call, f"embed features.csv --metric {metric} --out map.csv"


def shape(level, name):
    mesh = trimesh.creation.icosphere(level)
    x, y, z = mesh.vertices.T
    mesh.vertices *= [1, 1.4, 2] * (1 + 0.2 * np.sin(3 * x + 1) * np.cos(2 * y + z))[:, None]
    mesh.export(name)
    return mesh.vertices, mesh.faces


def match(level):
    call = partial(locmds.match, shape(level, "a.ply"), shape(level, "b.ply"))
    return call, "match a.ply b.ply --out match.csv"


def device_log(layout, n):
    anchors = np.array([[0, 0], [10, 0], [0, 10], [10, 10]])
    write_table(
        "nodes.csv",
        {"id": ["0000", "0001", "0002", "0003"], **dict(zip("xy", anchors.T, strict=True))},
    )
    tag = np.random.default_rng(SEED).uniform(1, 9, (n, 1, 2))
    line = {
        "dwm1001": lambda r: " ".join(
            f"{k:04}[{x:.2f},{y:.2f},0.00]={r[k]:.2f}" for k, (x, y) in enumerate(anchors)
        ),
        "arduino-dw1000": lambda r: "\n".join(
            f"from: {k:04} Range: {r[k]:.2f} m" for k in range(4)
        ),
    }[layout]
    Path("serial.log").write_text("\n".join(map(line, np.linalg.norm(tag - anchors, axis=2))))


def stream(layout, n):
    device_log(layout, n)
    return None, f"stream --nodes nodes.csv --format {layout}"


def fixes(n):
    anchors = np.random.default_rng(SEED).uniform(0, 20, (8, 2))
    tag = np.random.default_rng(SEED).uniform(0, 20, (n, 1, 2))
    ranges = np.random.default_rng(SEED).normal(np.linalg.norm(tag - anchors, axis=2), 0.1)
    return partial(locmds.Locator(anchors, range_sigma=0.1).fix, ranges), None


def calibrate(n):
    found = written(network(n, "ranges") | {"links": {}})
    return partial(locmds.calibrate, found), "calibrate measurements.csv --nodes nodes.csv"


def plan(walls):
    rng = np.random.default_rng(SEED)
    lines = (rng.uniform(2, 18, (walls, 1, 2)) + rng.uniform(-1, 1, (walls, 2, 2))).tolist()
    site = one_room("ranges") | {"links": {"through_walls": False}}
    site["region"]["walls"] = lines
    Path("site.yaml").write_text(yaml.safe_dump(site))
    return None, "plan site.yaml --add 3 --out plan --overwrite"


def export(n):
    at = np.random.default_rng(SEED).uniform(0, 20, (3, n))
    write_table("nodes.csv", {"id": range(n), **dict(zip("xyz", at, strict=True))})
    return None, "export-c --nodes nodes.csv --range-sigma 0.1 --out firmware"


def read_table(kind, rows):
    epochs("ranges", rows // 8)
    lines, options = Path("measurements.csv").read_text().splitlines(), {}
    name = "other.xlsx" if kind == "xlsx" else "other.csv"
    if kind == "xlsx":
        sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
        for line in lines:
            sheet.append(line.split(","))
        book.save(name)
    elif kind == "wide":
        ranges = np.random.default_rng(SEED).uniform(1, 9, (8, rows // 8))
        write_table(name, {f"A{k}": column for k, column in enumerate(ranges)})
        options = {"wide": True}
    elif kind == "log":
        device_log("dwm1001", rows // 4)
        name, options = "serial.log", {"log_format": "dwm1001"}
    else:
        marks = str.maketrans(",.", ";," if kind == "decimal commas" else ",.")
        Path(name).write_text("\n".join(lines).translate(marks))
    return partial(locmds.read_network, name, "nodes.csv", **options), None


def read_matrix(kind, n):
    matrix = distances(n)[1]
    if kind == "pairs":
        i, j = np.triu_indices(n // 3, 1)
        write_table("matrix.csv", {"a": i, "b": j, "value": matrix[i, j]})
    else:
        np.savetxt("matrix.csv", matrix, "%.6g", ",")
    return partial(locmds.read_matrix, "matrix.csv"), None


def read_surface(suffix, n):
    name, heights = f"surface.{suffix}", hills(100, int(n**0.5))[0]
    if suffix == "asc":
        header = f"ncols {len(heights)}\nnrows {len(heights)}\nxllcorner 0\nyllcorner 0\ncellsize 1"
        np.savetxt(name, heights, "%.3f", header=header, comments="")
    elif suffix == "tif":
        place = rasterio.Affine(1, 0, 0, 0, -1, len(heights))
        with rasterio.open(name, "w", "GTiff", *heights.shape, 1, None, place, "float64") as file:
            file.write(heights, 1)
    else:
        shape(round(np.log(n / 10) / np.log(4)), name)
    return partial(locmds.read_surface, name), None


def read_scenario(n):
    at = np.random.default_rng(SEED).uniform(0, n**0.5, (n, 2)).tolist()
    Path("site.yaml").write_text(yaml.safe_dump(network(n, "ranges") | {"sources": {"at": at}}))
    return partial(locmds.simulate, "site.yaml"), "simulate site.yaml --out site"


def with_figure(case, options, n):
    return None, f"{case(n)[1]} {options}"


def cases():
    for readings in list(READINGS)[:-1]:
        yield f"ml, {readings}", "nodes", NODES, partial(solver, "ml", readings)
    for name in ("classical_mds", "smacof", "nonmetric_mds", "dv_hop", "hop_mds"):
        for readings in ("ranges", "RSS"):
            yield f"{name}, {readings}", "nodes", NODES, partial(solver, name, readings)
    for readings in ("ranges and angles", "ranges and local angles"):
        yield f"super_mds, {readings}", "nodes", NODES, partial(solver, "super_mds", readings)
    for readings in ("ranges", "blocked ranges", "angles", "RSS", "TDoA"):
        yield f"one tag, {readings}", "epochs", TAGS, partial(epochs, readings)
    for plan_given, name in enumerate(("without", "with")):
        yield f"an office, {name} its plan", "epochs", TAGS, partial(office, plan_given)
    for readings in ("ranges", "blocked ranges", "angles", "TDoA"):
        yield f"track, {readings}", "readings", ROWS, partial(moving, readings, 1, False)
    yield "track, 20 tags", "readings", (2000, *ROWS[1:]), partial(moving, "ranges", 20, False)
    yield "track --causal", "readings", ROWS, partial(moving, "ranges", 1, True)
    for kind in ("sphere", "terrain", "mesh"):
        for path in ("straight", "geodesic"):
            sizes = (20, 100, 1000)
            yield f"gmds, {kind}, {path}", "nodes", sizes, partial(on_surface, kind, path)
    for readings in READINGS:
        yield f"run, {readings}", "trials", (10, 1000, 10_000), partial(study, readings)
    yield "run, 20 sparse networks", "nodes", (40, 100, 1000), sparse_study
    yield "simulate", "nodes", (20, 3000, 30_000), simulate
    for method in ("classical", "smacof", "nonmetric"):
        yield f"embed, {method}", "points", POINTS, partial(embed, method)
    for metric in ("braycurtis", "gower"):
        yield f"embed, {metric}", "points", POINTS, partial(features, metric)
    yield "match", "subdivisions", VERTICES, match
    yield "Locator.fix", "fixes", ROWS, fixes
    for layout in ("dwm1001", "arduino-dw1000"):
        yield f"stream, {layout}", "fixes", TAGS, partial(stream, layout)
    yield "calibrate", "devices", (8, 30, 300), calibrate
    yield "plan", "walls", (1, 20, 200), plan
    yield "export-c", "anchors", (4, 8, 32), export
    for kind in ("CSV", "decimal commas", "xlsx", "wide", "log"):
        yield f"read {kind}", "readings", ROWS, partial(read_table, kind)
    for kind in ("square", "pairs"):
        yield f"read matrix, {kind}", "points", POINTS, partial(read_matrix, kind)
    for suffix in ("asc", "tif", "obj", "ply", "stl"):
        yield f"read {suffix}", "vertices", (600, 40_000, 600_000), partial(read_surface, suffix)
    yield "read scenario", "listed nodes", (20, 3000, 30_000), read_scenario
    figures = {
        "network": (partial(solver, "ml", "ranges"), "--plot a.png", "nodes", NODES),
        "epochs": (partial(epochs, "ranges"), "--plot a.png", "epochs", TAGS),
        "track": (partial(moving, "ranges", 1, False), "--plot a.png", "readings", ROWS),
        "site's report": (partial(solver, "ml", "ranges"), "--report a.html", "nodes", NODES),
        "track's report": (
            partial(moving, "ranges", 1, False),
            "--report a.html",
            "readings",
            ROWS,
        ),
        "terrain": (
            partial(on_surface, "terrain", "straight"),
            "--plot a.png",
            "nodes",
            (20, 100, 1000),
        ),
        "mesh": (partial(on_surface, "mesh", "straight"), "--plot a.png", "nodes", (20, 100, 1000)),
        "map": (partial(embed, "smacof"), "--plot a.png --label all", "points", POINTS),
        "Shepard": (partial(embed, "smacof"), "--shepard a.png", "points", POINTS),
        "scree": (partial(embed, "smacof"), "--scree a.png", "points", POINTS),
        "match": (match, "--plot a.png", "subdivisions", VERTICES),
    }
    for name, (case, options, unit, sizes) in figures.items():
        yield f"plot {name}", unit, sizes, partial(with_figure, case, options)


def timed(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def as_process(command):
    shutil.rmtree("study", ignore_errors=True)  # or a study would resume
    with Path("serial.log").open("a+b") as log:
        log.seek(0)
        arguments = [sys.executable, "-m", "locmds", *command.split()]
        subprocess.run(arguments, stdin=log, capture_output=True, check=True)


def cell(prepare, size, warm_up):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        call, command = prepare(size)
        runs = [call, command and partial(as_process, command)]
        for run in filter(None, runs) if warm_up else ():
            run()
        return ", ".join(f"{timed(run):.2g}" if run else "-" for run in runs)


if __name__ == "__main__":
    logging.disable()
    row("Feature", "Sizes", "Small", "Usual", "Large")
    for name, unit, sizes, prepare in cases():
        if any(word in name for word in sys.argv[1:] or [""]):
            cells = [cell(prepare, size, size != sizes[-1]) for size in sizes]
            row(name, f"{'; '.join(f'{size:,}' for size in sizes)} {unit}", *cells)
