from pathlib import Path

import openpyxl
import pytest

import locmds

NODES = "id,x,y\n007,0,0\nNA,10,0\nKüche,0,10\n"
RANGES = "from,to,range\n007,T,5\nNA,T,8.0622577\nKüche,T,6.7082039\n"
LOCATE = "locate m.csv --nodes n.csv"


def position(result):
    return float(result.rows[-1]["x"]), float(result.rows[-1]["y"])


@pytest.mark.parametrize(
    "saved",
    [
        RANGES.encode("utf-8-sig"),
        RANGES.replace("\n", "\r\n").encode("cp1252"),
        RANGES.replace(",", "\t").encode("utf-16"),
        RANGES.replace(",", ";").replace(".", ","),
        RANGES.replace(",", "  "),
        RANGES.replace("ü", "u\N{COMBINING DIAERESIS}"),
        RANGES.replace(",", " , "),
        "Survey of hall 2\n\n# by laser, in May\n"
        + RANGES.replace("from,to,range", "From,TO,Range (m)")
        + ",,\n",
        'note,to,range [mm],from\nok,T,5000,007\n,T,8062.2577,NA\n"a, b",T,6708.2039,Küche\n',
    ],
)
def test_files_as_people_save_them(cli, saved):
    result = cli(LOCATE, m_csv=saved, n_csv=NODES)
    assert [row["id"] for row in result.rows] == ["007", "NA", "Küche", "T"]
    assert position(result) == pytest.approx((3, 4), abs=1e-6)


def test_workbook(cli):
    book = openpyxl.Workbook()
    for line in RANGES.splitlines():
        book.active.append(line.split(","))
    book.save("m.xlsx")
    assert position(cli("locate m.xlsx --nodes n.csv", n_csv=NODES)) == pytest.approx(
        (3, 4), abs=1e-6
    )


def test_a_workbook_keeps_numeric_ids_and_shows_its_errors(cli):
    book = openpyxl.Workbook()
    for row in (["from", "to", "range"], ["007", 12, 5]):
        book.active.append(row)
    book.save("m.xlsx")
    assert locmds.read_network("m.xlsx").ids == ["007", "12"]
    book.active["C2"] = "#REF!"
    book.save("m.xlsx")
    assert "line 2, column range: '#REF!'" in cli("locate m.xlsx", 2).stderr


def test_options_for_names_units_and_compass_angles(cli):
    text = "node,peer,dist,azimuth\n007,T,500,36.869898\n"
    options = "--columns from=node,to=peer,range=dist --range-unit cm --angles compass"
    assert position(cli(f"{LOCATE} {options}", m_csv=text, n_csv=NODES)) == pytest.approx((3, 4))


@pytest.mark.parametrize(
    ("measurements", "nodes", "message"),
    [
        (RANGES.replace("T,5", "T,five"), NODES, "m.csv, line 2, column range: 'five'"),
        (RANGES.replace("T,5", "T,inf"), NODES, "m.csv, line 2, column range: 'inf'"),
        (RANGES.replace("T,5", "T,5,0"), NODES, "m.csv, line 2: 4 cells"),
        (RANGES.replace("T,5", 'T,"5,000"'), NODES, "decimals or thousands"),
        (RANGES.replace("NA,T", "T,T"), NODES, "m.csv, line 3: from and to"),
        (RANGES.replace("from", "source"), NODES, "no column 'from'"),
        (RANGES.replace("range", "range (furlongs)"), NODES, "furlongs"),
        (RANGES, NODES + "NA,1,1\n", "n.csv, line 5: 'NA' is placed elsewhere on line 3"),
        (RANGES, NODES + "B,1,\n", "n.csv, line 5: give both"),
        ("", NODES, "m.csv: the file is empty"),
    ],
)
def test_bad_files_name_the_place(cli, measurements, nodes, message):
    assert message in cli(LOCATE, 2, m_csv=measurements, n_csv=nodes).stderr


def test_formulas_stay_text_and_read_back(cli):
    cli(f"{LOCATE} --out p.csv", m_csv=RANGES.replace("T,", "=1+2,"), n_csv=NODES)
    assert "\n'=1+2," in Path("p.csv").read_text("utf-8")
    again = cli("locate m.csv --nodes p.csv")
    assert [row["status"] for row in again.rows] == ["anchor"] * 4


def test_nothing_placed_still_writes_the_table(cli):
    result = cli(LOCATE, 1, m_csv="from,to,range\nNA,T,5\n", n_csv=NODES)
    assert (result.rows[-1]["status"], result.rows[-1]["x"]) == ("underdetermined", "")


def test_an_input_is_never_overwritten(cli):
    cli(f"{LOCATE} --out n.csv", 2, m_csv=RANGES, n_csv=NODES)
    assert Path("n.csv").read_text("utf-8") == NODES
