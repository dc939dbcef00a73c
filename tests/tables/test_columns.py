"""Traps in columns, through frames in Python."""

import multiprocessing
import os

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import hooke
from hooke import DataWarning, LinearClassifier, LinearRegressor, MLPRegressor


@pytest.fixture
def houses(random):
    frame = pd.DataFrame(
        {
            "area": random.uniform(30, 200, 400),
            "age": random.normal(40, 12, 400),
            "sex": random.choice(["male", "female"], 400),
        }
    )
    return frame, (frame["area"] / 50) ** 2 - frame["age"] / 10 + 2 * (
        frame["sex"] == "male"
    ) + 0.3 * random.normal(size=400)


def held_out_error(frame, y):
    model = MLPRegressor(gamma=0.3).fit(frame[:300], y[:300])
    return np.sqrt(np.mean((model.predict(frame[300:]) - y[300:]) ** 2))


@pytest.mark.parametrize("stray", [999999, -999999, 1e30])
def test_one_stray_cell_does_not_flatten_its_column(houses, stray):
    frame, y = houses
    frame.loc[5, "area"] = stray
    assert held_out_error(frame, y) < 0.4


def test_a_large_offset_survives_float32(houses):
    frame, y = houses
    assert held_out_error(frame.assign(area=frame["area"] + 1.7e12), y) < 0.4


@pytest.mark.parametrize("spread", [0, 1e-15, 1e-6])
def test_a_nearly_constant_column_that_shifts_stays_bounded(houses, random, spread):
    frame, y = houses
    model = MLPRegressor(gamma=0.3).fit(
        frame.assign(rate=0.1 + spread * random.normal(size=400)), y
    )
    shifted = model.predict_encoded(model.encode(frame.assign(rate=5.0))[0])[:, 0]
    assert np.abs(shifted - y).mean() < y.std()


def test_an_honest_trend_is_not_flattened(random):
    X = random.lognormal(size=(2000, 1))
    assert_allclose(
        MLPRegressor(gamma=0.01).fit(X, 3 * X[:, 0]).predict([[1], [8], [15]]),
        [3, 24, 45],
        rtol=0.08,
    )


@pytest.mark.parametrize(
    ("name", "values", "why"),
    [("code", [f"A{k}" for k in range(400)], "an ID"), ("n", range(400), "a row counter")],
)
def test_ids_and_counters_are_ignored_with_the_reason(houses, name, values, why):
    frame, y = houses[0].assign(**{name: values}), houses[1]
    with pytest.warns(DataWarning, match=f"'{name}' is ignored: it looks like {why}"):
        assert not LinearRegressor().fit(frame, y).get_support()[-1]
    assert (
        LinearRegressor(column_types={"n": "number"} if name == "n" else {name: "category"})
        .fit(frame, y)
        .notes_
        == []
    )


def test_every_level_counts(houses):
    frame, y = houses
    towns = [f"t{k % 5 if k > 60 else k + 9}" for k in range(400)]
    encoding = LinearRegressor().fit(frame.assign(town=towns), y).encoding_
    assert sum(name.startswith("town") for name in encoding.feature_names) == len(set(towns))
    assert [column.is_lookup for column in encoding.columns] == [False, False, False, True]


def test_case_and_spaces_do_not_make_new_levels(houses):
    frame, y = houses
    model = LinearClassifier().fit(frame, y > 2)
    assert_allclose(
        model.predict_proba(frame.assign(sex=frame["sex"].str.title() + " ")),
        model.predict_proba(frame),
    )


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_class_labels_are_taken_as_they_are(houses, dtype):
    frame, y = houses
    labels = ["-", "M", "NA", "m"]
    model = LinearClassifier().fit(frame, pd.qcut(y, 4, labels).astype(dtype))
    assert model.classes_.tolist() == labels


@pytest.mark.parametrize("dtype", [bool, object, "boolean", "Int64", "category", float, "str"])
def test_labels_are_scored_in_any_dtype(houses, dtype):
    frame, y = houses[0], houses[1] > 2
    expected = LinearClassifier(gamma=1.0).fit(frame, y)
    model = LinearClassifier(gamma=1.0).fit(frame, y.astype(dtype))
    assert model.score(frame, y) == expected.score(frame, y.astype(dtype)) > 0.8


def test_constant_and_empty_columns_are_noted(houses):
    model = LinearRegressor().fit(houses[0].assign(same=1, none=None), houses[1])
    assert ["'same'" in model.notes_[0], "'none'" in model.notes_[1]] == [True, True]


@pytest.mark.filterwarnings("ignore::hooke.DataWarning")
def test_a_saved_model_remembers_how_its_columns_are_written(random, tmp_path):
    k = random.integers(1, 13, 200)
    months = "sty lut mar kwi maj cze lip sie wrz paź lis gru".split()  # noqa: SIM905
    table = {
        "power": [f"{n} bhp" for n in k],
        "balance": [f"({n}.00)" if n % 2 else "-" for n in k],
        "born": [f"3 {months[n - 1]} {n + 50}" for n in k],
        "at": pd.to_datetime(k, unit="h").tz_localize("Asia/Tokyo"),
        "ppm": np.where(k == 1, -999, k),
        "sex": random.choice(["Male", "male ", "F"], 200),
    }
    model = LinearRegressor(gamma=1.0).fit(table, k + random.normal(size=200))
    model.save(tmp_path / "model")
    loaded = hooke.load(tmp_path / "model")
    assert list(loaded.encoding_.columns) == list(model.encoding_.columns)
    assert [c.kind for c in loaded.encoding_.columns].count("category") == 1
    assert_allclose(loaded.predict(table), model.predict(table))


def test_predict_takes_dicts(houses):
    frame, y = houses
    model = LinearRegressor().fit(frame, y)
    expected, rows = model.predict(frame[:3]), frame[:3].to_dict("records")
    assert_allclose(model.predict(rows), expected)
    assert_allclose(model.predict(frame[:3].to_dict("list")), expected)
    assert_allclose(
        model.predict({name: str(cell) for name, cell in rows[0].items()}), expected[:1]
    )
    with pytest.raises(ValueError, match="no column 'sex'"):
        model.predict({"area": 50, "age": 3})


def test_a_series_of_factors_goes_by_its_index(houses):
    factors = {"sex": 1.0, "area": 1e6, "age": 0.0}
    models = [LinearRegressor(gamma=1.0, input_factors=f) for f in (factors, pd.Series(factors))]
    assert_allclose(*(model.fit(*houses).coef_ for model in models))


@pytest.mark.parametrize("convert", [pd.to_datetime, pd.to_timedelta])
def test_nat_in_a_target_is_refused(houses, convert):
    with pytest.raises(ValueError, match=r"missing \(NaT\) in row 3"):
        LinearRegressor().fit(houses[0], convert(houses[1].mask(houses[1].index == 3), unit="D"))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_frames_are_read_in_a_forked_worker(houses):
    frame, y = houses
    times = (
        pd.date_range("2020-01-01", periods=400, tz="Asia/Tokyo")
        .to_series()
        .sample(400, random_state=0)
    )
    frame = frame.assign(
        at=times.array, cost=frame["age"].sample(400, random_state=1).map("${:.2f}".format).array
    )
    table = pl.concat([pl.from_pandas(frame[:9]), pl.from_pandas(frame[9:])], rechunk=False)
    table.group_by("sex").len()  # starts Polars' threads
    model = LinearRegressor(gamma=1.0).fit(table, y)

    def work(results):
        again = LinearRegressor(gamma=1.0).fit(table, y)
        results.put([model.predict(frame), model.predict(table), again.predict(table)])

    context = multiprocessing.get_context("fork")
    worker = context.Process(target=work, args=[results := context.Queue()], daemon=True)
    worker.start()
    assert_allclose(results.get(timeout=30), [model.predict(frame)] * 3)
    worker.join()


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"sex": "other"}, "unseen level in 400 rows"),
        ({"area": 1e6}, "far outside the training range"),
        ({"area": 0.01}, "far outside the training range"),
        ({"area": "?"}, "no value"),
        ({"area": None}, "no value"),
    ],
)
def test_next_months_oddities_are_flagged(houses, change, note):
    model = LinearRegressor().fit(*houses)
    with pytest.warns(DataWarning, match=note):
        assert np.isfinite(model.predict(houses[0].assign(**change))).all()


def test_copies_of_the_target_are_found_among_gaps_and_only_they(random):
    y = np.append(np.full(70, 0.1), random.normal(size=30))
    has_gap = np.arange(100) % 4 == 0
    columns = {
        "near": y + 0.05 * random.normal(size=100),
        "with gaps": np.where(has_gap, np.nan, 1e9 - 1e3 * y),
        "where the target is constant": np.where(y == 0.1, random.normal(size=100), np.nan),
        "constant too": np.where(y == 0.1, 0.3, np.nan),
        "tiny": 1e-150 * y,
    }
    frame = pd.DataFrame(columns)
    with pytest.warns(DataWarning) as caught:
        LinearRegressor("l2").fit(frame, y)
    named = [str(w.message).split("'")[1] for w in caught if "target away" in str(w.message)]
    assert named == ["with gaps", "tiny"]


def test_a_stray_target_and_a_copy_of_the_target_are_named(houses):
    frame, y = houses
    with pytest.warns(DataWarning, match="'cents' gives the target away"):
        LinearRegressor().fit(frame.assign(cents=100 * y), y)
    y[17] = 100 * y.max()
    with pytest.warns(DataWarning, match="in row 17"):
        LinearRegressor().fit(frame, y)
