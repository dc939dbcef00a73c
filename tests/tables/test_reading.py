"""Files as people save them must read as the clean file does."""

import csv as standard_csv
import datetime
import gzip
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from hooke.analysis._dataset import Roles, read_table
from hooke.tables import _delimited
from hooke.tables._column import Spelling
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
    **{f"missing {g}": csv(na_rep=g) for g in ("NA", "?", "-", "n/a", "#N/A", "NULL", " ")},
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
    "doubled line ends": csv(lineterminator="\r\r\n"),
    "NUL padding": TEXT.replace("Казань", "Казань\0", 1),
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
    "comments": "# Exported: 3 May\n# Source: registry\n" + TEXT,
    "code fence": "```csv\n" + TEXT + "```\n",
    "declared separator": "sep=;\n" + csv(sep=";"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, target="price", decimal=None, date_order=None, **options):
        path = tmp_path / "table[1]*.csv"
        if callable(content):
            content(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        options = ReadOptions(**options, spelling=Spelling(None, decimal, date_order))
        return read_table(TableFile(path, options, [target]), Roles(target))

    return read


def shown(table, name):
    cells = table.data.inputs[name]
    return [cells.show(row).strip() for row in range(len(cells))]


def assert_clean(table):
    assert table.columns == list(CLEAN)
    assert shown(table, "город") == CLEAN["город"].tolist()
    assert shown(table, "sold") == CLEAN["sold"].dt.strftime("%Y-%m-%d").tolist()
    assert_allclose(table.data.inputs["area"].values, CLEAN["area"])
    assert_allclose(table.data.y, CLEAN["price"])


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(read, name):
    assert_clean(read(SPELLINGS[name]))


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("block", [600, 1 << 22])
def test_what_surrounds_the_table_is_left_out_with_a_word(read, monkeypatch, name, block):
    monkeypatch.setattr(_delimited, "_BLOCK", block)
    table = read(LAYOUTS[name])
    assert_clean(table)
    assert any("Left out" in note for note in table.notes)


def test_parquet_and_excel(read):
    def two_sheets(path):
        with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
            CLEAN[["area"]].to_excel(book, sheet_name="notes")
            CLEAN.to_excel(book, sheet_name="Данные", index=False, startrow=2, startcol=1)

    assert_clean(read(lambda path: path.write_bytes(CLEAN.to_parquet())))
    assert_clean(read(two_sheets, sheet="Данные"))
    with pytest.raises(ValueError, match="The sheets are"):
        read(two_sheets, sheet="data")


@pytest.mark.parametrize("name", ["Noë Vôrâ-Miçmîdü", "Guvi 👨‍💻 ✅", "被播看雌", "13 ℃"])
def test_valid_utf8_is_never_taken_for_a_code_page(read, name):
    assert shown(read("name,price\n" + f"{name},5\nZürich,7\n" * 9), "name")[0] == name


TOO_FEW_WORDS = pytest.mark.xfail(reason="chardet takes these few letters for another code page")


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *(("cp1252", w) for w in ("Não Sim", "Zürich Köln", "it’s", "20°C")),
        *(pytest.param("cp1252", w, marks=TOO_FEW_WORDS) for w in ("José Muñoz", "a£ b€")),
        ("cp1250", "Łódź Kraków Gdańsk"),
        ("cp1251", "Москва Казань"),
        ("cp1253", "Αθήνα Πάτρα"),
        ("cp1254", "İstanbul Muğla Eskişehir"),
        ("cp932", "北向き 南向き 広さ㎡"),
        ("gbk", "北京 上海"),
        ("cp949", "서울 부산"),
    ],
)
def test_another_encoding_is_named_with_a_decoded_word(read, encoding, words):
    names = words.split() * 20
    table = read(
        ("name,price\n" + "".join(f"x {n},{k}\n" for k, n in enumerate(names))).encode(encoding)
    )
    assert shown(table, "name") == [f"x {name}" for name in names]
    assert f"gives {names[0].lstrip('20')!r}" in table.notes[0]
    assert all(letter in table.notes[0] for letter in words if not letter.isascii())


@pytest.mark.parametrize("sign", "£€¥")
def test_a_lone_currency_sign_in_windows_1252(read, sign):
    text = "cost,price\n" + "".join(f"{sign}{k}.50,{k}\n" for k in range(50))
    assert_allclose(read(text.encode("cp1252")).data.inputs["cost"].values, np.arange(50) + 0.5)


ANSWERS = "".join(f"{k % 5},{k % 3},{k % 7},{k % 4},{'ab'[k % 2]}\n" for k in range(40))


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Fruit,,Drink,,Region", "Fruit|unnamed2|Drink|unnamed4|Region"),
        ("Fruit,,,,Region", "Fruit|unnamed2|unnamed3|unnamed4|Region"),
        ("Q1,Q2,Q3,Q4,Region\nHow?,Why?,When?,Who?,Where?", "Q1|Q2|Q3|Q4|Region"),
        ("How?,Why?,When?,Who?,Where?\nQ1,Q2,Q3,Q4,Region", "Q1|Q2|Q3|Q4|Region"),
        ("a,b,c,d,Region\n(kg),,,,", "a|b|c|d|Region"),
        ("In,,Out,,\nlow,high,low,high,Region", "In low|In high|Out low|Out high|Region"),
        ("In,,Out,,Region\nlow,high,low,high,", "In low|In high|Out low|Out high|Region"),
        ("In,,Out,,Region\n2019,2020,2019,2020,", "In 2019|In 2020|Out 2019|Out 2020|Region"),
        (
            "Fruit,,,,Region\nfig,pear,plum,kiwi,Answer",
            "Fruit fig|Fruit pear|Fruit plum|Fruit kiwi|Region",
        ),
        ("Survey,,,,\na,a,b,c,Region", "a|a (2)|b|c|Region"),
    ],
)
def test_headers_with_blanks_or_several_rows(read, header, names):
    table = read(f"{header}\n{ANSWERS}", "Region")
    assert (table.columns, table.n_rows) == (names.split("|"), 40)
    assert set(table.data.y) == {"a", "b"}


def test_the_header_row_can_be_named(read):
    text = "1,2,3,4,5\n\n10,20,35,40,55\nHow?,Why?,When?,Who?,Where?\n" + ANSWERS
    table = read(text, "55", header_rows=(3, None))
    assert (table.columns, table.n_rows) == (["10", "20", "35", "40", "55"], 40)
    assert read(text, "55", header_rows=(3, 3)).n_rows == 41


def workbook(change):
    def save(path):
        book = openpyxl.Workbook()
        book.active.title = "data"
        for row in [["region", "x", "price"], *([f"r{k // 10}", k / 8, k] for k in range(40))]:
            book.active.append(row)
        change(book)
        book.save(path)

    return save


def merge_regions(book):
    for row in range(2, 42, 10):
        book["data"].merge_cells(f"A{row}:A{row + 9}")


def put_first(rows, state="visible"):
    def change(book):
        sheet = book.create_sheet("first", 0)
        sheet.sheet_state, book.active = state, 1
        for row in rows:
            sheet.append(row)

    return change


@pytest.mark.parametrize(
    "change",
    [
        merge_regions,
        put_first([["region", "x", "price"], *[["old", 1, 2]] * 30], "hidden"),
        put_first([["Flats sold"], [], ["Author", "The registry"], ["Rows", 40]]),
        put_first([["Variable", "Meaning"], ["region", "Where"], ["price", "In euros"]]),
        lambda book: book["data"].cell(1_048_576, 3, 5),
        lambda book: book["data"].cell(1_048_576, 16_384, "stray"),
    ],
    ids=["merged", "hidden", "cover", "list of variables", "stray at foot", "stray in corner"],
)
def test_workbooks_as_people_keep_them(read, change):
    table = read(workbook(change))
    assert shown(table, "region") == [f"r{k // 10}" for k in range(40)]
    assert_allclose(table.data.inputs["x"].values, np.arange(40) / 8)


@pytest.mark.parametrize("quote", ["", '"'])
def test_trailing_separators_take_no_room(read, tmp_path, quote):
    read(TEXT + f"{quote}Казань{quote},1,2020-01-01,7" + "," * 30_000 + "\n")
    text = _delimited.TextFile(next(tmp_path.iterdir()), False, None, None, ())
    assert [block.cells.shape for block in text] == [(42, 5)]
    with pytest.raises(ValueError, match="Line 442 has more cells"):
        read(TEXT + "".join(LINES * 10) + f"{quote}a{quote}" + "," * 15_000 + "7\n")


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_million_empty_lines_take_no_room(read, quote):
    table = read(TEXT + "\n" * 1_200_000 + f"{quote}Казань{quote},1,2020-01-01,7\n")
    assert (table.n_rows, table.data.lines[-1]) == (41, 1_200_042)


def test_a_long_quoted_cell(read):
    limit, long = standard_csv.field_size_limit(), "a, " * 50_000 + "b"
    assert shown(read(TEXT + f'"{long}",1,2020-01-01,7\n'), "город")[-1] == long
    assert standard_csv.field_size_limit() == limit


def test_parquet_oddities(read):
    def save(frame):
        return lambda path: path.write_bytes(frame.to_parquet())

    table = read(save(CLEAN.sort_values("price").rename(columns={"area": ""})))
    assert table.data.inputs.columns == ["город", "unnamed2", "sold"]
    assert "the index that pandas stored" in table.notes[0]
    odd = pl.DataFrame({"at": [datetime.time(9, 30), None], "price": [1.5, 2]})
    assert_allclose(read(odd.write_parquet).data.inputs["at"].values, [34_200, np.nan])
    arrays = odd.with_columns(pair=pl.Series([[1, 2], [3, 4]], dtype=pl.Array(pl.Int8, 2)))
    with pytest.raises(ValueError, match="'pair' holds arrays"):
        read(arrays.write_parquet)


@pytest.mark.parametrize(
    ("name", "make", "task"),
    [
        ("y", lambda x, r: r.poisson(np.exp(x / 2 - 1)), "regression"),
        ("y", lambda x, r: np.clip(9 + 4 * x, 1, 17).round(), "regression"),
        ("y", lambda x, r: np.clip(3 + x + r.normal(size=400), 1, 5).round(), "regression"),
        ("y", lambda x, r: r.choice([10, 20, 50, 100], 400), "regression"),
        ("rating", lambda x, r: r.integers(1, 6, 400), "regression"),
        ("y", lambda x, r: r.choice([200, 404, 500], 400), "classification"),
        (
            "y",
            lambda x, r: np.array([3, 1, 5, 2, 4])[np.digitize(x, [-1, -0.3, 0.3, 1])],
            "classification",
        ),
        ("Cover_Type", lambda x, r: np.digitize(x, [-1, 0, 1]) + 1, "classification"),
        ("y", lambda x, r: 7 * (x > 0), "classification"),
    ],
)
def test_the_guess_of_the_task(read, random, name, make, task):
    x = random.normal(size=400)
    text = pd.DataFrame({"x": x, "z": random.normal(size=400), name: make(x, random)}).to_csv(
        index=False
    )
    assert read(text, name).roles.task == task


def test_classes_in_a_file_merge_by_case_unless_their_rows_differ(read, random):
    x = random.normal(size=300)
    labels = np.where(
        x > 0, random.choice(["yes", "Yes ", "yes"], 300), np.where(x < -0.7, "M", "m")
    )
    table = read(pd.DataFrame({"x": x, "y": labels}).to_csv(index=False), "y")
    assert table.data.y.tolist() == ["yes" if label[0] in "yY" else label for label in labels]
    assert "'Yes' and 'yes'" in table.notes[0]


def test_a_last_row_whose_level_is_average_is_data(read):
    assert read(TEXT + "Average,5,2020-01-01,7\n").n_rows == 41
    assert read(TEXT + "Average,5,,7\n").n_rows == 40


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
    assert shown(read(dates, date_order="mdy"), "day")[0] == "2020-01-02"
    numbers = "size;price\n" + "".join(f"{d},250;{d * 7}\n" for d in range(1, 12))
    with pytest.raises(ValueError, match="--decimal"):
        read(numbers)
    assert [shown(read(numbers, decimal=mark), "size")[0] for mark in ",."] == ["1.25", "1250"]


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
