"""Quantities, dates, codes and levels, as people write them."""

import datetime

import numpy as np
import pandas as pd
import pytest
from babel.dates import format_date
from numpy.testing import assert_allclose, assert_array_equal

from hooke.tables._column import UNSEEN, Spelling
from hooke.tables._encoding import FrameEncoding

NAN = np.nan


def fitted(cells, name="c", how=None, y=None, **others):
    table = {name: cells, **others}
    encoding = FrameEncoding.fit(table, {name: how} if how else {}, False, y)
    return encoding, encoding.columns[0], encoding.read(table)[0][:, 0]


def days(dates):
    return (pd.DatetimeIndex(dates) - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)


@pytest.mark.parametrize(
    "written",
    [
        {"74 bhp": 74, "103.5 bhp": 103.5, "88": 88, "1,200.5 BHP": 1200.5, "n/a": NAN},
        {"45 m²": 45, "120,5 m2": 120.5, "80㎡": 80},
        {"-3.5°C": -3.5, "−12 °C": -12, "+4°C": 4},
        {"1 year": 1, "2 years": 2, "10 years": 10},
        {"5m": 5, "12m": 12, "7.5m": 7.5},
        {"300 K": 300, "280 K": 280},
        {"R$ 1.234,50": 1234.5, "R$ 12,00": 12, "-R$ 3,10": -3.1},
        {"Rs. 500": 500, "Rs.1,20,000": 120_000, "₹75": 75},
        {"CHF 1'250.50": 1250.5, "CHF 12.-": 12},
        {"1 200 kr": 1200, "45 kr": 45},
        {"kg 12": 12, "kg 7.5": 7.5},
        {"500k": 5e5, "1.2M": 1.2e6, "3B": 3e9, "950": 950, "2.5 million": 2.5e6},
        {"€1.5M": 1.5e6, "€500K": 5e5, "€0": 0, "€2bn": 2e9, "€3m": 3e6},
        {"12.5%": 0.125, "-3 %": -0.03, "100%": 1},
        {" $-   ": 0, "($12.50)": -12.5, "$ (3.00)": -3, "-$4": -4, "$-5": -5, "$6-": -6},
        {"-": 0, "(1,250.00)": -1250, "300.00": 300},
        {" -   ": 0, " 12.50 ": 12.5},
        {"-": NAN, "12.5": 12.5, "-3": -3},
        {"- €": 0, "12,50 €": 12.5, "3,00- €": -3},
        {"100 CR": -100, "250 DR": 250},
        {"1:02:03": 3723, "00:10:00.5": 600.5, "26:00:00": 93_600, "-0:00:30": -30},
        {"59:30": 3570, "1:02:03": 3723, "03:15": 195},
        {"09:30": 34_200, "23:59": 86_340},
        {"12:15 AM": 900, "12:15 PM": 44_100, "3:00 pm": 54_000, "9am": 32_400},
        {"1h 30m": 5400, "45m": 2700, "2 hours": 7200, "1 hr 5 min 3 sec": 3903},
        {"2 days 03:00:00": 183_600, "1 day, 0:00:01": 86_401, "-1 days +23:00:00": -3600},
        {"PT1H30M": 5400, "P1DT2H": 93_600},
        {"TRUE": 1, "false": 0, "": NAN},
        {"１２": 12, "1e-3": 0.001, ".5": 0.5, "3504.": 3504, "'7": 7},
    ],
    ids=lambda written: next(iter(written)),
)
def test_quantities(written):
    _, column, values = fitted(list(written))
    assert column.kind == "number"
    assert_allclose(values, list(written.values()))


def test_numbers_in_text_are_read_to_the_last_digit(random):
    values = random.normal(size=500) * 10.0 ** random.integers(-30, 30, 500)
    assert_array_equal(fitted([repr(value) for value in values.tolist()])[2], values)


@pytest.mark.parametrize(
    "levels",
    [
        ["shop 1", "shop 2", "shop 17"],
        ["A-1", "A-2", "A-3"],
        ["Set 12", "Set 14"],
        ["1st", "2nd", "3rd"],
        ["1", "2", "3", "3A"],
        ["0", "1", "2", "3+"],
        ["0-0", "1-2", "3-1"],
        ["5 kg", "300 g", "2 kg", "10 g"],
        ["$5", "€5", "$7", "€9"],
        ["02134", "90210", "10001"],
        ["AA", "Aa", "aa"],
        ["+", "-", "++"],
        ["1/1000", "1/2000", "1/4000"],
    ],
    ids=" ".join,
)
def test_values_that_differ_in_meaning_stay_apart(levels):
    _, column, _ = fitted(levels * 10)
    assert sorted(column.levels) == sorted(levels)


def test_a_model_of_bare_numbers_reads_currencies_and_magnitudes():
    values = fitted([1.0, 5e6])[0].read({"c": ["$5M", "5k €", "R$ 5", "5 kg"]})[0]
    assert_array_equal(values[:, 0], [5e6, 5e3, 5, NAN])


def test_another_unit_is_flagged_and_never_misread():
    encoding = fitted(["5 km", "12 km", "800 km"])[0]
    values, (finding,) = encoding.read({"c": ["7", "7km", "700 m", "7m", "7 miles"]})
    assert_array_equal(values[:, 0], [7, 7, NAN, NAN, NAN])
    assert finding.rows.sum() == 3


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["term_36", "term_60"], "number", [36, 60]),
        (["5 kg", "3 lb", "about 7"], "number", [5, 3, 7]),
        (["007", "120"], "number", [7, 120]),
        ([4, 4], "number", [4, 4]),
        (["a", "a"], "category", [0, 0]),
        ([20200131, 20210201], "date", days(["2020-01-31", "2021-02-01"])),
        (["1999", "202002", "43831"], "date", days(["1999-01-01", "2020-02-01", "2020-01-01"])),
        ([1577836800, 1577923200000], "date", days(["2020-01-01", "2020-01-02"])),
        (["NA", "na", "", "EU"], "exact", [1, 2, NAN, 0]),
    ],
)
def test_a_given_type_rescues_a_column(cells, kind, expected):
    assert_allclose(fitted(cells, how=kind)[2], expected)


def test_a_given_type_that_fits_no_cell_is_an_error():
    with pytest.raises(ValueError, match="'c' holds text such as 'red', where dates are needed"):
        fitted(["red", "blue"], how="date")


MONTHS = pd.date_range("1985-01-01", "2012-12-01", freq="MS")


@pytest.mark.parametrize(
    "pattern", ["%b-%y", "%m/%Y", "%m.%Y", "%Y-%m", "%Y/%m", "%B %Y", "%YM%m", "%Y %b", "%Y年%m月"]
)
def test_months(pattern):
    _, column, values = fitted([month.strftime(pattern) for month in MONTHS])
    assert_array_equal(values, days(MONTHS))
    assert column.cycles == ("year",)


@pytest.mark.parametrize("pattern", ["{y}Q{q}", "{y}-Q{q}", "Q{q} {y}", "{y} q{q}", "{q}Q{y}"])
def test_quarters(pattern):
    cells = [pattern.format(y=day.year, q=day.quarter) for day in MONTHS[::3]]
    assert_array_equal(fitted(cells)[2], days(MONTHS[::3]))


def test_iso_weeks():
    mondays = pd.date_range("2019-12-02", periods=120, freq="W-MON")
    assert_array_equal(fitted(list(mondays.strftime("%G-W%V")))[2], days(mondays))


@pytest.mark.parametrize("style", ["medium", "long", "full"])
@pytest.mark.parametrize("language", "en de fr es it pt nl ru pl cs hr tr sv el uk id".split())  # noqa: SIM905
def test_month_names_in_other_languages(language, style):
    dates = pd.date_range("2019-01-05", periods=60, freq="17D")
    cells = [format_date(day.date(), style, locale=language) for day in dates]
    assert_array_equal(fitted(cells)[2], days(dates))


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%dT%H:%M:%S.%f",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%y %I:%M:%S %p",
        "%a %b %d %H:%M:%S %Y",
        "%d/%b/%Y:%H:%M:%S",
        "%d%b%Y %H:%M:%S",
    ],
)
def test_times(pattern, random):
    times = pd.Timestamp("2001-01-01") + pd.to_timedelta(random.integers(7e8, size=200), "s")
    assert_allclose(fitted(list(times.strftime(pattern)))[2], days(times), rtol=1e-14)


@pytest.mark.parametrize(("first", "last"), [(-95, -1), (-80, -30), (-3, 5), (-20, 0)])
def test_two_digit_years_are_past_unless_they_run_on_from_today(first, last):
    year = datetime.date.today().year
    dates = pd.date_range(f"{year + first}-01-20", f"{year + last}-12-01", periods=200).normalize()
    encoding, _, values = fitted(list(dates.strftime("%d/%m/%y")))
    assert_array_equal(values, days(dates))
    assert f"{year + first} to {year + last}" in encoding.notes[0]
    following = encoding.read({"c": f"25/01/{(year + last + 1) % 100:02}"})[0]
    assert following.item() == days([f"{year + last + 1}-01-25"])[0]


def test_a_zoned_time_keeps_its_clock_and_its_instant():
    times = pd.date_range("2022-03-01", periods=900, freq="h", tz="America/New_York")
    expected = days(times.tz_localize(None))
    as_text = [time.isoformat() for time in times]
    for training in (times, as_text, times.tz_localize(None)):
        encoding = fitted(training)[0]
        for later in (times, as_text, times.tz_localize(None), list(times)):
            assert_allclose(encoding.read({"c": later})[0][:, 0], expected, rtol=1e-14)
    elsewhere = fitted(times)[0].read({"c": times.tz_convert("Asia/Tokyo")})[0]
    assert_allclose(elsewhere[:, 0], expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("name", "ignored"),
    [
        *((name, False) for name in ("dose", "time index", "t", "week no", "Dosis")),
        *((name, True) for name in ("id", "row", "No", "Unnamed: 0", "index", "Sample Number")),
    ],
)
def test_a_counter_is_kept_if_it_is_a_quantity_that_predicts(name, ignored, random):
    x, counter = random.normal(size=300), np.arange(1, 301)
    encoding, column, _ = fitted(counter, name, y=counter + 200 * x, x=x)
    assert (column.kind == "ignored") == ignored
    assert not ignored or f"--type '{name}=number'" in encoding.notes[0]
    assert fitted(counter, name, y=x + random.normal(size=300), x=x)[1].kind == "ignored"


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, "number") for name in ("Price index", "NO", "zipper")),
        *((name, "ignored") for name in ("Invoice No", "customerId")),
    ],
)
def test_distinct_whole_numbers_by_their_name(name, kind, random):
    assert fitted(random.integers(100, 90_000, 300), name, x=random.random(300))[1].kind == kind


@pytest.mark.parametrize("name", ["ZIP Code", "zipcode", "postal_code", "PLZ", "billingZip"])
def test_postal_codes_are_categories_in_any_dtype(name):
    codes = [2134, 90210, 10001] * 5
    for cells in (codes, [f"{code:05}" for code in codes]):
        encoding, column, _ = fitted(cells, name)
        assert len(column.levels) == 3
        assert (
            encoding.read({name: ["02134", 2134, 2134.0]})[0].ravel().tolist()
            == [column.level_index.find("2134")] * 3
        )


@pytest.mark.parametrize(
    ("rest", "extremes", "is_code"),
    [
        ((5, 30), [-200], True),
        ((2, 1500), [-200], True),
        ((-20, 40), [-999], True),
        ((-20, 40), [-9999, -999], True),
        ((10, 25), [-127], True),
        ((18, 90), [999], True),
        ((0, 50), [-999.9], True),
        ((500, 510), [0], False),
        ((0, 41_000), [99_999], False),
        ((0, 990), [999], False),
        ((0, 40), [500], False),
        ((0, 40), [-1], False),
        ((-190, 200), [-200], False),
    ],
)
def test_codes_for_no_reading(rest, extremes, is_code, random):
    cells = np.append(random.uniform(*rest, 300).round(1), np.repeat(extremes, 12))
    encoding, _, values = fitted(cells)
    assert np.isnan(values).sum() == is_code * 12 * len(extremes)
    assert (
        any(f"{extremes[0]}" in note and "--missing" in note for note in encoding.notes) == is_code
    )
    assert np.isnan(encoding.read({"c": str(extremes[0])})[0].item()) == is_code
    assert not np.isnan(fitted(cells, how=Spelling(missing=()))[2]).any()


def test_given_codes_replace_the_guess():
    how = Spelling(missing=[0, "no reading"])
    values = fitted(["no reading"] * 3 + ["0.0", "-999", "7"], how=how)[2]
    assert_array_equal(values, [NAN] * 4 + [-999, 7])


def test_case_is_merged_unless_the_target_shows_a_difference(random):
    cells, x = (
        random.choice(["Male", "male", " MALE", "AA", "Aa", "aa"], 400),
        random.normal(size=400),
    )
    y = 20 * x + (cells == "AA") - 1.0 * (cells == "aa") + 0.3 * random.normal(size=400)
    encoding, column, _ = fitted(cells, y=y, x=x)
    assert [level.lower() for level in column.levels] == ["aa", "aa", "aa", "male"]
    assert "--type 'c=exact'" in encoding.notes[0]
    later = encoding.read({"c": ["mAlE", " Aa ", "aA"], "x": [0, 0, 0]})[0]
    assert later[:, 0].tolist() == [3, 1, UNSEEN]


def test_a_mark_typed_after_a_level_does_not_make_a_new_one(random):
    cells = ["east", "west", "Acme Inc.", "n.a."] * 20 + ["East.", "west,", "Acme Inc"]
    encoding, column, _ = fitted(cells, y=random.normal(size=len(cells)))
    assert column.levels == ("Acme Inc.", "east", "west")
    assert "are taken as one" in encoding.notes[0]
    assert_array_equal(encoding.read({"c": ["west;", "acme inc", "N.A."]})[0][:, 0], [2, 0, NAN])


def test_a_mark_counts_where_the_target_shows_it(random):
    cells = random.choice(["no", "no.", "yes"], 300)
    encoding, column, _ = fitted(cells, y=5 * (cells == "no.") + random.normal(size=300))
    assert column.levels == ("no", "no.", "yes")
    assert encoding.read({"c": ["NO", "No.", "yes."]})[0][:, 0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", ["day", "orderDate", "Date of birth", "shipped_on", "Lieferdatum"])
@pytest.mark.parametrize("as_cell", [int, str, "{}.0".format])
def test_dates_written_as_numbers_are_dates(name, as_cell):
    days = pd.date_range("2019-01-01", periods=60, freq="17D")
    _, expected, values = fitted(list(days.strftime("%Y-%m-%d")), name)
    for written in ((days - pd.Timestamp("1899-12-30")).days, days.strftime("%Y%m%d")):
        encoding, column, found = fitted([as_cell(cell) for cell in written], name)
        assert (column.kind, column.cycles) == ("date", expected.cycles)
        assert_array_equal(found, values)
        assert f"{written[0]} is 2019-01-01; --type '{name}=number'" in encoding.notes[0]


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("salary", 43466),
        ("sales_to_date", 43466),
        ("time", 43466),
        ("per_day", 43466),
        ("day", 1),
        ("date", 99000),
    ],
)
def test_other_numbers_are_no_dates(name, first):
    assert fitted([first + 17 * (k % 30) for k in range(60)], name)[1].kind == "number"


def test_an_explicit_categorical_is_taken_as_it_is():
    levels = ["-", "?", "M", "NA", "m"]
    _, column, values = fitted(pd.Categorical([*levels, None], [*levels, "unused"]))
    assert sorted(column.levels) == levels
    assert np.isnan(values).tolist() == [False] * 5 + [True]


def test_fifty_thousand_levels_are_no_id():
    _, column, values = fitted([f"u{k // 2}" for k in range(100_000)], "user_id")
    assert (len(column.levels), column.is_lookup) == (50_000, True)
    assert len(np.unique(values)) == 50_000


def test_past_the_limit_the_rarest_levels_share_an_input(monkeypatch):
    monkeypatch.setattr("hooke.tables._describing.MAX_LEVELS", 2)
    _, column, values = fitted(list("aabbbcd"))
    assert (column.levels, column.rare_levels) == (("a", "b"), ("c", "d"))
    assert values.tolist() == [0, 0, 1, 1, 1, 2, 2]
