"""Files as people save them must read as the clean file does."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from hooke.analysis._dataset import Roles, read_table
from hooke.tables import _records as records
from hooke.tables._reading import ReadOptions, TableFile

_random = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "город": _random.choice(["Москва", "Нижний Новгород", "Казань"], 40),
        "area": _random.uniform(-20, 3000, 40).round(2),
        "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(_random.integers(900, size=40), "D"),
        "price": _random.uniform(500, 2e6, 40).round(1),
    }
)
CLEAN.loc[[3, 17], "area"] = np.nan
TEXT = CLEAN.to_csv(index=False)
HEADER, *LINES = TEXT.splitlines(keepends=True)


def csv(**options):
    return CLEAN.to_csv(index=False, **options)


def with_numbers(spell):
    return CLEAN.assign(
        **{name: CLEAN[name].map(spell, na_action="ignore") for name in ("area", "price")}
    )


SPELLINGS = {
    **{
        f"encoding {e}": TEXT.encode(e)
        for e in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1251", "koi8-r")
    },
    **{f"separator {s!r}": csv(sep=s) for s in "\t;|"},
    "spaces": csv(sep=" ", na_rep="NA"),
    **{f"line end {e!r}": csv(lineterminator=e) for e in ("\r\n", "\r")},
    **{f"gap {g}": csv(na_rep=g) for g in ("NA", "?", "-", "n/a", "#N/A", "NULL", " ")},
    **{
        f"date {d}": csv(date_format=d)
        for d in ("%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%SZ")
    },
    "decimal comma": csv(sep=";", decimal=","),
    "quoted decimal comma": csv(decimal=","),
    "thousands": with_numbers("{:,.2f}".format).to_csv(index=False),
    "currency": with_numbers("${:,.2f}".format).to_csv(index=False),
    "German": with_numbers(lambda v: f"{v:,.2f}".translate({44: ".", 46: ","})).to_csv(
        index=False, sep=";"
    ),
    "Russian": with_numbers(lambda v: f"{v:,.2f}".translate({44: "\xa0", 46: ","})).to_csv(
        index=False, sep=";"
    ),
    "all quoted": csv(quoting=1),
    "padded": TEXT.replace(",", " , "),
    "gzip": gzip.compress(TEXT.encode()),
    "no last line end": TEXT.rstrip(),
}
LAYOUTS = {
    "title": "Flats sold\nExported on 3 May, 2021\n\n" + TEXT,
    "padded title": "Flats sold,,,\n,,,\n" + TEXT,
    "footer": TEXT + "\nSource: the land registry\n",
    "totals": TEXT + "Total,12345.6,,999999\n",
    "repeated header": "".join([HEADER, *LINES[:20], HEADER, *LINES[20:]]),
    "empty rows": "".join([HEADER, *LINES[:9], "\n,,,\n", *LINES[9:]]),
    "empty columns": "".join(f",{line.rstrip()},,\n" for line in [HEADER, *LINES]),
    "declared separator": "sep=;\n" + csv(sep=";"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, target="price", **options):
        path = tmp_path / "table[1]*.csv"
        if callable(content):
            content(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(TableFile(path, ReadOptions(**options), [target]), Roles(target))

    return read


def assert_clean(table):
    inputs = table.data.inputs
    assert table.columns == list(CLEAN)
    assert [city.strip() for city in inputs["город"]] == CLEAN["город"].tolist()
    assert inputs["sold"].to_list() == CLEAN["sold"].tolist()
    assert_allclose(inputs["area"].to_numpy(), CLEAN["area"])
    assert_allclose(table.data.y, CLEAN["price"])


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(read, name):
    assert_clean(read(SPELLINGS[name]))


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("block", [600, 1 << 22])
def test_what_surrounds_the_table_is_left_out_with_a_word(read, monkeypatch, name, block):
    monkeypatch.setattr(records, "_BLOCK", block)
    table = read(LAYOUTS[name])
    assert_clean(table)
    assert any("Left out" in note for note in table.notes)


def test_parquet_and_excel(read):
    def workbook(path):
        with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
            CLEAN[["area"]].to_excel(book, sheet_name="notes")
            CLEAN.to_excel(book, sheet_name="Данные", index=False, startrow=2, startcol=1)

    assert_clean(read(lambda path: path.write_bytes(CLEAN.to_parquet())))
    assert_clean(read(workbook, sheet="Данные"))
    with pytest.raises(ValueError, match="The sheets are"):
        read(workbook, sheet="data")


@pytest.mark.parametrize("name", ["Noë Vôrâ-Miçmîdü", "Guvi 👨‍💻 ✅", "被播看雌", "13 ℃"])
def test_valid_utf8_is_never_taken_for_a_code_page(read, name):
    assert read("name,price\n" + f"{name},5\nZürich,7\n" * 9).data.inputs["name"][0] == name


def test_no_header(read):
    table = read(csv(header=False), "column4")
    assert_allclose(table.data.y, CLEAN["price"])
    assert "no header" in table.notes[0]


def test_the_target_is_found_despite_case_or_else_suggested(read):
    assert read(TEXT, " PRICE ").roles.target == "price"
    with pytest.raises(ValueError, match="Nearest: 'price'"):
        read(TEXT, "prise")


def test_rows_without_a_target_are_counted(read):
    table = read(TEXT + "Казань,5,2020-01-01,\nКазань,6,2020-01-01,?\n")
    assert (table.n_rows, len(table.data)) == (42, 40)
    assert "2 rows with no target, first at line 42" in table.notes[0]


def test_an_ambiguity_names_the_option_that_settles_it(read):
    dates = "day,price\n" + "".join(f"{d}/{d % 5 + 1}/2020,{d * 7}\n" for d in range(1, 12))
    with pytest.raises(ValueError, match="--dates"):
        read(dates)
    assert read(dates, date_order="mdy").data.inputs["day"][0].day == 2
    numbers = "size;price\n" + "".join(f"{d},250;{d * 7}\n" for d in range(1, 12))
    with pytest.raises(ValueError, match="--decimal"):
        read(numbers)
    assert [read(numbers, decimal=mark).data.inputs["size"][0] for mark in ",."] == [1.25, 1250]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (HEADER, "no rows"),
        (_random.bytes(5000), "not text"),
        (gzip.compress(TEXT.encode())[:-30], "damaged"),
        (b"PK\x03\x04 not a workbook", "not a readable spreadsheet"),
        (
            "".join([HEADER, *LINES[:9], "Казань,1,5,2020-01-01,7\n", *LINES[9:]]),
            "Line 11 has more cells",
        ),
        ("".join([HEADER, '"Казань,1,2020-01-01,7\n', *LINES]), "quotes in line 2"),
        (",".join(["x"] * 30_000) + "\n", "limit is 20,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_gets_its_cause(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


def test_a_packed_bomb_is_refused(read):
    with pytest.raises(ValueError, match="unpacks past the limit"):
        read(gzip.compress(b"0,0\n" * (1 << 22)) * 50)


def test_real_untidy_files_have_the_shape_in_their_index(data):
    for entry in json.loads((data / "untidy/index.json").read_text()):
        file = TableFile(data / "untidy" / entry["file"], ReadOptions(), [entry["target"]])
        table = read_table(file, Roles(entry["target"]))
        assert (table.n_rows, len(table.columns)) == (entry["rows"], entry["columns"]), entry[
            "file"
        ]
        assert (table.roles.task == "regression") == (entry["task"] == "regression")
