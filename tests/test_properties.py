"""Whatever the input, there is a result or an InputError, and no NaN is called unique."""

import io
import os
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st
from networks import ROOT, measure, points
from test_embedded import DWM1001, LOGS

import locmds
from locmds.core.walls import Walls
from locmds.io.logs import LogReader
from locmds.io.matrices import read_features
from locmds.io.scenarios import read_scenario
from locmds.mds.features import from_features

pytestmark = pytest.mark.filterwarnings("ignore")
seeded = settings(
    derandomize=True,
    phases=[Phase.explicit, Phase.generate],  # shrinking a failure takes minutes
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("EXAMPLES", 50)),
    suppress_health_check=list(HealthCheck),
)
SCRAPS = st.sampled_from(
    [*",;\t\n\"' #-.:[]{}&*!09e=\0é", "", "nan", "1e999", "null", "\n\n", "from"]
)


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(SCRAPS) + text[at + draw(st.sampled_from([0, 1, 3, 12])) :]
    return text


@pytest.fixture
def unless_refused():
    """Lets an example be refused, but fails a test that has had every example refused."""
    accepted = []

    @contextmanager
    def attempt():
        with suppress(locmds.InputError):
            yield
            accepted.append(True)

    yield attempt
    assert accepted


def sound(estimate):
    placed = estimate.status != "underdetermined"
    return (
        np.isfinite(estimate.positions[placed]).all()
        and np.isnan(estimate.positions[~placed, 0]).all()
    )


@seeded
@given(damaged((ROOT / "scenarios/floor_plan.yaml").read_text("utf-8")))
def test_scenario_reader(unless_refused, tmp_path, text):
    (tmp_path / "s.yaml").write_text(text, "utf-8")
    with unless_refused():
        assert read_scenario(tmp_path / "s.yaml")[1]


@seeded
@given(damaged("from,to,range,azimuth\nA,T,5,53\nB,T,8.06,\nC,T,6.71,\nC,T,6.7,\n"))
def test_table_reader(unless_refused, tmp_path, text):
    (tmp_path / "m.csv").write_text(text, "utf-8")
    (tmp_path / "n.csv").write_text("id,x,y\nA,0,0\nB,10,0\nC,0,10\n")
    with unless_refused():
        assert sound(locmds.locate(locmds.read_network(tmp_path / "m.csv", tmp_path / "n.csv")))


@seeded
@given(damaged(",a,b,c\na,0,3,4\nb,3,0,5\nc,4,5,0\n"))
@example(text=",\t,3,0,5\nc,4,5,0\n")
@example(text=",c,;")
@example(text="b b\n3\n\n3,")
@example(text="\x1f03; ,5\n\n\n1!")
@example(text="Y ,\t\t\nB 0 \n")
def test_matrix_reader(unless_refused, tmp_path, text):
    (tmp_path / "m.csv").write_text(text, "utf-8")
    with unless_refused():
        assert np.isfinite(
            locmds.embed(locmds.read_matrix(tmp_path / "m.csv"), starts=1).positions
        ).all()


@seeded
@given(damaged("id,u,v,kind\na,1,2,x\nb,3,,y\nc,4,5,x\n"))
@example(text="id,u,a,,\n")
@example(text=",12,4,4,x\n")
def test_features_reader(unless_refused, tmp_path, text):
    (tmp_path / "f.csv").write_text(text, "utf-8")
    with unless_refused():
        labels, columns = read_features(tmp_path / "f.csv")
        assert from_features(columns, "gower", labels).matrix.shape == (len(labels),) * 2


@pytest.mark.parametrize(
    ("layout", "log"), [*LOGS.items(), ("dwm1001", DWM1001)], ids=lambda v: v[:7]
)
def test_a_log_cut_anywhere_gives_only_readings_of_the_whole_log(layout, log):
    def readings(text):
        records = LogReader(io.BytesIO(text.encode()), layout)
        return {(anchor, *values.items()) for r in records for anchor, values in r.readings.items()}

    assert all(readings(log[:cut]) <= readings(log) for cut in range(len(log)))


@seeded
@given(st.sampled_from(list(LOGS)).flatmap(lambda k: st.tuples(st.just(k), damaged(LOGS[k]))))
def test_log_readers(case):
    layout, text = case
    for record in LogReader(io.BytesIO(text.encode()), layout):
        assert np.isfinite([v for kinds in record.readings.values() for v in kinds.values()]).all()


@seeded
@given(
    st.sampled_from(["ml", "smacof", "classical_mds", "super_mds"]),
    st.integers(0, 1000),
    st.floats(-3, 3),
    st.floats(-3, 4),
    st.floats(-1e3, 1e3),
)
def test_solvers_follow_a_change_of_frame_unit_and_order(solver, seed, turn, decades, shift):
    kinds = ["range", "azimuth"][: 1 + (solver == "super_mds" or seed % 2)]
    network, unit = measure(points(seed=seed), *kinds, noise=0.05, seed=seed), 10**decades
    rows = np.random.default_rng(seed).permutation(len(network.links))

    def moved(at):
        return unit * (at @ [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]] + shift)

    other = locmds.Network(
        moved(network.known),
        network.links[rows],
        range=unit * network.range[rows],
        azimuth=network.azimuth[rows] + turn if kinds[1:] else None,
        range_sigma=0.05 * unit,
        angle_sigma=0.01,
    )
    first, second = (locmds.locate(each, solver) for each in (network, other))
    assert second.positions == pytest.approx(moved(first.positions), abs=2e-3 * unit)
    assert (first.status == second.status).all()


@seeded
@given(st.data())
def test_any_small_network(unless_refused, data):
    number, dim = (
        st.sampled_from([0.0, 1.0, 1.0, 2.5, 7.0, -1.0, 1e6, np.nan]),
        data.draw(st.integers(2, 3)),
    )
    anchors = data.draw(st.lists(st.tuples(*[st.integers(0, 3)] * dim), max_size=4))
    pairs = st.tuples(st.integers(0, 6), st.integers(0, 6)).filter(lambda pair: pair[0] != pair[1])
    links = np.array(data.draw(st.lists(pairs, min_size=1, max_size=12)))
    kinds = data.draw(
        st.sets(st.sampled_from(["range", "azimuth", "local_azimuth", "rss"]), min_size=1)
    )
    columns = {kind: [data.draw(number) for _ in links] for kind in sorted(kinds)}
    sigma = data.draw(st.sampled_from([None, 0, 0.1]))
    solver = data.draw(
        st.sampled_from(
            ["ml", "ml", "smacof", "classical_mds", "super_mds", "nonmetric_mds", "embedded"]
        )
    )
    with unless_refused():
        network = locmds.Network(
            dict(enumerate(anchors)), links, range_sigma=sigma, dim=dim, **columns
        )
        assert sound(locmds.locate(network, solver))


@pytest.mark.parametrize("last", [-1.0, 0.0, 1.0])
def test_a_star_of_zero_ranges(last):
    links = np.array([(0, 1)] * 5 + [(0, 2), (0, 3)])
    assert sound(locmds.locate(locmds.Network({}, links, range=[0.0] * 6 + [last])))


@seeded
@given(
    damaged("time,from,to,range\n0,A,T,5\n0.1,B,T,8.06\n0.2,C,T,6.71\n0.3,A,T,5.1\n0.4,B,T,8\n"),
    st.just("time,id,forward,turn\n0,T,0,0\n0.2,T,0.1,3\n0.4,T,0.1,3\n").flatmap(
        lambda text: st.just(text) | damaged(text)
    ),
    st.booleans(),
)
@example(
    text="time,from,to,range\n0,A,T,5\n0,B,T,8\n",
    odometry="time,id,forward,turn\n0,T,0,0\n1,T,1,0\n",
    causal=False,
)
def test_readers_of_tracks(unless_refused, tmp_path, text, odometry, causal):
    files = {"m.csv": text, "n.csv": "id,x,y\nA,0,0\nB,10,0\nC,0,10\n", "o.csv": odometry}
    for name, content in files.items():
        (tmp_path / name).write_text(content, "utf-8")
    with unless_refused():
        network = locmds.read_network(
            tmp_path / "m.csv", tmp_path / "n.csv", odometry=tmp_path / "o.csv"
        )
        assert sound(locmds.track(network, causal=causal))


@seeded
@given(
    st.sampled_from(
        [
            ("w.wkt", "LINESTRING (0 6, 30 6)\nLINESTRING (5 0, 5 6, 9 6)\n"),
            ("w.geojson", '{"type": "LineString", "coordinates": [[10, 6], [300, 6], [300, 95]]}'),
        ]
    ).flatmap(lambda case: st.tuples(st.just(case[0]), damaged(case[1])))
)
@example(case=("w.wkt", "LINESTRING (0 6, 30 6)"))
def test_floor_plan_reader(unless_refused, tmp_path, case):
    (tmp_path / case[0]).write_text(case[1], "utf-8")
    with unless_refused():
        assert all(
            np.isfinite(line).all()
            for line in Walls.of(locmds.read_walls(tmp_path / case[0])).lines
        )


@seeded
@given(st.data())
def test_any_small_run(unless_refused, data):
    number = st.sampled_from([0.0, 1.0, 1.0, 2.5, 7.0, -1.0, 1e6, np.nan])
    anchors = data.draw(st.lists(st.tuples(*[st.integers(0, 3)] * 2), min_size=1, max_size=4))
    pairs = st.tuples(st.integers(0, 5), st.integers(0, 5)).filter(lambda pair: pair[0] != pair[1])
    links = np.array(data.draw(st.lists(pairs, min_size=1, max_size=16)))
    kinds = data.draw(
        st.sets(st.sampled_from(["range", "azimuth", "local_azimuth", "rss"]), min_size=1)
    )
    columns = {kind: [data.draw(number) for _ in links] for kind in sorted(kinds)}
    times = [data.draw(st.sampled_from([0, 1e-3, 1, 2, 3, 1e5])) for _ in links]
    sigma = data.draw(st.sampled_from([None, 0, 0.1]))
    with unless_refused():
        network = locmds.Network(
            dict(enumerate(anchors)), links, range_sigma=sigma, time=times, **columns
        )
        assert sound(locmds.track(network))
