import pytest
from scipy.spatial.distance import pdist

SQUARE = ",a,b,c,d\na,0,3,4,5\nb,3,0,5,4\nc,4,5,0,3\nd,5,4,3,0\n"
FILES = {
    "square": SQUARE,
    "numbers as labels": SQUARE.translate(str.maketrans("abcd", "1234")),
    "title": "Road distances\n" + SQUARE.replace(",", ";").replace("3", "3,0"),
    "no labels": "0 3 4 5\n3 0 5 4\n4 5 0 3\n5 4 3 0\n",
    "header alone": "a,b,c,d\n0,3,4,5\n3,0,5,4\n4,5,0,3\n5,4,3,0\n",
    "row labels alone": SQUARE.partition("\n")[2],
    "write.table": SQUARE[1:],
    "lower": "id,a,b,c,d\na,0\nb,3,0\nc,4,5,0\nd,5,4,3,0\n",
    "upper": "id,a,b,c,d\na,,3,4,5\nb,,,5,4\nc,,,,3\nd,,,,\n",
    "bare lower": "a\nb,3\nc,4,5\nd,5,4,3\n",
    "bare numbers": "3\n4,5\n5,4,3\n",
    "R dist": ",a,b,c\nb,3,,\nc,4,5,\nd,5,4,3\n",
    "pairs": "from,to,distance\na,b,3\na,c,4\na,d,5\nb,c,5\nb,d,4\nc,d,3\n",
    "numbered pairs": "1,2,3\n1,3,4\n1,4,5\n2,3,5\n2,4,4\n3,4,3\n",
    "condensed": "3\n4\n5\n5\n4\n3\n",
}


def distances(result):
    return pdist([[float(row["x"]), float(row["y"])] for row in result.rows])


@pytest.mark.parametrize("form", FILES)
def test_forms_of_file(cli, form):
    assert distances(cli("embed m.csv", m_csv=FILES[form])) == pytest.approx([3, 4, 5, 5, 4, 3])


def test_features_with_groups_and_figures(cli, tmp_path):
    text = "site,east,north,kind\na,0,0,=wet\nb,3,0,=wet\nc,0,4,_dry\nd,3,4,_dry\n"
    figures = "--plot a.png --shepard b.png --scree c.pdf"
    result = cli(f"embed m.csv --metric euclidean --group kind {figures}", m_csv=text)
    assert distances(result) == pytest.approx([3, 4, 5, 5, 4, 3])
    assert all((tmp_path / name).stat().st_size > 5000 for name in figures.split()[1::2])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("b,3,0,5", "b,3,0,-5", "m.csv: row b, column c: -5"),
        ("b,3,0,5", "b,3,0,inf", "m.csv, line 3, cell 4: 'inf'"),
        ("b,3,0,5", "b,3,0,far", "m.csv, line 3, cell 4: 'far'"),
        ("\nc,", "\nx,", "row 3 is labelled 'x'"),
        (",0", ",9", "similarities"),
    ],
)
def test_bad_cells_are_named(cli, old, new, message):
    assert message in cli("embed m.csv", 2, m_csv=SQUARE.replace(old, new)).stderr
