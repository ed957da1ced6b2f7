import pytest
from scipy.spatial.distance import pdist

SQUARE = ",a,b,c,d\na,0,3,4,5\nb,3,0,5,4\nc,4,5,0,3\nd,5,4,3,0\n"
FILES = {
    "square": SQUARE,
    "numbers as labels": SQUARE.translate(str.maketrans("abcd", "1234")),
    "title": "Road distances\n" + SQUARE.replace(",", ";").replace("3", "3,0"),
    "header in capitals": SQUARE.replace(",a,b,c,d", ",A,B,C,D"),
    "row of units": SQUARE.replace("d\na", "d\n,km,km,km,km\na"),
    "labels like units": "id,m,s,c,d\nm,-\ns,3,-\nc,4,5,-\nd,5,4,3,-\n",
    "margins": SQUARE.replace("\n", ",12\n").replace("d,12", "d,Total") + "Total,12,12,12,12,48\n",
    "a point called Total": SQUARE.replace("d", "Total"),
    "two header rows": "Towns,North,,South,\n" + SQUARE,
    "labels last, and remarks": "a,b,note,c,d,\n0,3,,4,5,a\n3,0,ok,5,4,b\n4,5,,0,3,c\n5,4,,3,0,d\n",
    "values first": "km,from,to,by\n3,a,b,\n4,a,c,car\n5,a,d,\n5,b,c,\n4,b,d,\n3,c,d,\n",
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


@pytest.mark.parametrize(
    "text",
    [
        "east,north,site\n0,0,a\n3,0,b\n0,4,c\n3,4,d\n",
        "```\nsite,east,north\n,m,m\na,0,0\nb,3,0\nc,0,4\nd,3,4\nTotal,6,8\n```\n",
        "east,ID,north\n0,7,0\n3,8,0\n0,9,4\n3,1,4\n",
    ],
)
def test_forms_of_features(cli, text):
    result = cli("embed m.csv --metric euclidean", m_csv=text)
    assert distances(result) == pytest.approx([3, 4, 5, 5, 4, 3])
    assert "".join(row["id"] for row in result.rows) in ("abcd", "7891")


def test_remarks_and_ids_that_look_alike_are_named(cli):
    said = cli("embed m.csv", m_csv=FILES["values first"].replace("a,d", "A,d")).stderr
    assert "not used: 'by'" in said and "'a' and 'A'" in said


def test_pairs_without_a_header_keep_both_labels(cli):
    result = cli("embed m.csv", m_csv="a,b,3\na,c,4\na,d,5\n")
    assert [row["id"] for row in result.rows] == list("abcd")


def test_a_table_of_words_keeps_its_first_row(cli):
    result = cli("embed m.csv --metric gower", m_csv="id,soil,\na,wet,\nb,dry,\nc,wet,\n")
    assert [row["id"] for row in result.rows] == list("abc")


def test_pinned_columns_go_by_name(cli):
    result = cli("embed m.csv --pin p.csv", m_csv=SQUARE, p_csv="y,x,id\n1,5,a\n1,8,b\n")
    assert [result.rows[1][axis] for axis in "xy"] == ["8", "1"]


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
