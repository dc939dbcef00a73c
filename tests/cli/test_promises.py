"""A table means the same thing every time it is read: three promises, on seeded random tables."""

import io
import json
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import hooke
from hooke.tables import _delimited

LINEAR = "--model", "linear", "--gamma", "1", "--penalty", "l2"
SEEDS = range(3)


def make_table(random, n_rows):
    frame = pd.DataFrame(
        {
            "grade": random.choice(["Good", "Average", "Total", "+", "-", "None"], n_rows),
            "size": random.uniform(0, 3000, n_rows).round(3),
            "count": random.integers(1, 900, n_rows),
            "day": pd.Timestamp("2019-01-01")
            + pd.to_timedelta(random.integers(900, size=n_rows), "D"),
            "flag": random.random(n_rows) < 0.5,
        }
    )
    effects = {"Good": 5, "Average": 2, "Total": -3, "+": 9, "-": -9, "None": 0}
    y = frame["grade"].map(effects) + frame["size"] / 500 + frame["count"] / 100 + 3 * frame["flag"]
    return frame.assign(y=y + frame["day"].dt.day_of_year / 50 + random.normal(size=n_rows))


def with_missing_values(frame, random):
    frame = frame.astype({"count": "Int64", "flag": "boolean"})
    return frame.mask(random.random(frame.shape) < 0.3)


@pytest.fixture
def run(hooke_command):
    def run(*arguments):
        result = hooke_command(*arguments)
        assert result.code == 0, result.err
        if "--json" in arguments:
            return json.loads(result.out)
        return pd.read_csv(io.StringIO(result.out), dtype=str, keep_default_na=False)

    return run


@pytest.fixture
def trained(run, random):
    make_table(random, 300).to_csv("train.csv", index=False, date_format="%d/%m/%Y")
    run("fit", "train.csv", "--target", "y", "--json", *LINEAR)
    model = hooke.load("hooke-out/model.hooke")

    def predict(table):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", hooke.DataWarning)
            return model.predict(table)

    return predict


@pytest.mark.parametrize("seed", SEEDS)
def test_a_prediction_never_depends_on_neighbours_or_blocks(seed, trained, run, monkeypatch):
    random = np.random.default_rng(seed)
    new = with_missing_values(make_table(random, 400), random).drop(columns="y")
    # Only one row shows that this file puts the month first and marks decimals with a comma.
    new["day"] = new["day"].map(lambda day: day.replace(day=day.day % 12 + 1), na_action="ignore")
    new["size"] = (new["size"] % 900 + 1.0004).round(3)
    new.loc[random.integers(400), ["day", "size"]] = pd.Timestamp("2020-01-25"), 2000.0
    expected = trained(new)
    assert_allclose([trained(new[k : k + 1])[0] for k in range(60)], expected[:60], rtol=1e-12)
    new.to_csv("new.csv", sep=";", decimal=",", float_format="%.3f", date_format="%m/%d/%Y")
    said = []
    for block in (300, 3000, 1 << 22):
        monkeypatch.setattr(_delimited, "_BLOCK", block)
        said.append(run("predict", "hooke-out", "new.csv"))
        assert_allclose(said[-1]["prediction"].astype(float), expected, rtol=1e-9)
        assert said[-1]["flags"].equals(said[0]["flags"])


@pytest.mark.parametrize("seed", SEEDS)
def test_predict_writes_one_row_for_each_row(seed, trained, run, monkeypatch):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(_delimited, "_BLOCK", 2000)
    for n_rows in (1, 2, 5, 9, 300):
        new = with_missing_values(make_table(random, n_rows), random).drop(columns="y")
        new.insert(0, "name", random.choice(["Cy Li", "Total", " 007", "", "a, b"], n_rows))
        new.iloc[random.random(n_rows) < 0.2] = None
        new.iloc[-1, 2:] = None
        new.to_csv("new.csv", index=False)
        said = run("predict", "hooke-out", "new.csv", "--keep", "NAME,grade")
        assert said["name"].tolist() == new["name"].fillna("").tolist()
        assert said["grade"].tolist() == new["grade"].fillna("").tolist()
        assert_allclose(said["prediction"].astype(float), trained(new), rtol=1e-9)


def containers(frame):
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    yield from (pl.from_pandas(frame), pa.Table.from_pandas(frame), records)
    yield {name: [row[name] for row in records] for name in frame}
    yield frame.astype(object)
    yield frame.convert_dtypes(dtype_backend="pyarrow")
    yield frame.astype(str)
    yield frame.astype({"grade": "category", "count": float})
    yield frame.assign(day=frame["day"].dt.date, size=frame["size"].map(lambda v: Decimal(str(v))))
    yield frame.assign(day=frame["day"].dt.tz_localize("Asia/Kolkata"))
    yield pl.from_pandas(frame.assign(day=frame["day"].dt.tz_localize("Europe/Paris")))


@pytest.mark.parametrize("seed", SEEDS)
def test_any_container_gives_the_same_model_and_predictions(seed):
    random = np.random.default_rng(seed)
    frame = make_table(random, 150)
    y, frame = frame.pop("y"), with_missing_values(frame, random)
    model = hooke.LinearRegressor(gamma=1.0).fit(frame, y)
    expected = model.predict(frame)
    for other in containers(frame):
        assert_allclose(model.predict(other), expected, rtol=1e-9)
        assert_allclose(hooke.LinearRegressor(gamma=1.0).fit(other, y).predict(frame), expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_labels_keep_their_identity_in_any_file(seed, run):
    random = np.random.default_rng(seed)
    frame = make_table(random, 200).astype({"flag": "boolean"})
    frame["y"] = (frame["y"] > frame["y"].median()).astype("boolean")
    frame.loc[random.integers(200), "y"] = None
    frame.to_parquet("a.parquet")
    frame.to_excel("b.xlsx", index=False)
    frame.dropna().to_csv("c.csv", index=False)
    frame.astype({"y": "Float64", "flag": "Int8"}).to_csv("d.csv", index=False)
    frame.assign(y=frame["y"].map({True: "TRUE", False: "FALSE"})).to_csv("e.csv", index=False)
    files, scores = ["a.parquet", "b.xlsx", "c.csv", "d.csv", "e.csv"], []
    for train, test, later in (random.permutation(files)[:3] for _ in range(3)):
        scores.append(run("fit", train, "--target", "Y", "--test", test, "--json", *LINEAR)["test"])
        scores.append(run("evaluate", "hooke-out", later, "--json"))
    assert scores[0]["accuracy"] > 0.8
    assert_allclose([own["log_loss"] for own in scores], scores[0]["log_loss"], rtol=1e-6)
