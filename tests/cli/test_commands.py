"""From a file to a model, a report and predictions."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hooke

LINEAR = "--model", "linear", "--penalty", "l2"


def make_table(n_rows, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": random.uniform(-2, 2, n_rows),
            "z": random.normal(size=n_rows),
            "kind": random.choice(list("abc"), n_rows),
        }
    )
    return frame.assign(
        y=frame["x"] ** 2 + frame["z"] + (frame["kind"] == "a") + 0.3 * random.normal(size=n_rows)
    )


@pytest.fixture
def fit(hooke_command):
    def fit(frame, *arguments, target="y"):
        frame.to_csv("table.csv", index=False)
        result = hooke_command("fit", "table.csv", "--target", target, "--json", *arguments)
        assert result.code == 0, result.err
        return json.loads(result.out)

    return fit


@pytest.fixture
def predict(hooke_command):
    def predict(frame, *arguments):
        frame.to_csv("new.csv", index=False)
        result = hooke_command("predict", "hooke-out/model.hooke", "new.csv", *arguments)
        assert result.code == 0, result.err
        return pd.read_csv(io.StringIO(result.out))

    return predict


def test_the_main_job(fit, predict, hooke_command):
    result = fit(make_table(500))
    assert (result["task"], result["rows"], result["rows_used"], result["model"]) == (
        "regression",
        500,
        500,
        "mlp",
    )
    assert result["columns"] == {"x": "number", "z": "number", "kind": "category", "y": "number"}
    low, high = result["test"]["rmse_interval"]
    assert (
        low
        < result["test"]["rmse"]
        < high
        < 0.45
        < result["baselines"]["linear"]["rmse"]
        < result["baselines"]["constant"]["rmse"]
    )

    saved = hooke.load("hooke-out/model.hooke")  # with more networks than the tested blend
    assert saved.ensemble is None
    assert max(len(member.networks) for member in saved.model_.members) > 1

    new = make_table(2000, seed=1).assign(id=range(2000))
    said = predict(new[["kind", "id", "z", "x"]], "--keep", "id")
    assert said["id"].tolist() == list(range(2000))
    assert_allclose(said["prediction"], hooke.load("hooke-out/model.hooke").predict(new), atol=1e-4)
    assert new["y"].between(said["lower_90"], said["upper_90"]).mean() == pytest.approx(
        0.9, abs=0.04
    )
    new.to_csv("new.csv")
    scored = json.loads(hooke_command("evaluate", "hooke-out", "new.csv", "--json").out)
    assert scored["rmse"] == pytest.approx(
        np.sqrt(np.mean((said["prediction"] - new["y"]) ** 2)), rel=1e-4
    )


def test_the_terminal_fits_one_screen(hooke_command):
    make_table(300).assign(id=range(300)).to_csv("table.csv", index=False)
    out = hooke_command("fit", "table.csv", "--target", "y", *LINEAR).out
    assert len(out.splitlines()) <= 24
    for text in (
        "number: x, z",
        "ignored (an ID): id",
        "γ =",
        "constant baseline",
        "linear baseline",
        "hooke predict",
    ):
        assert text in out


def test_coded_classes_are_guessed_and_can_be_overruled(fit, predict):
    frame = make_table(400)
    frame["y"] = pd.qcut(frame["z"], 7, labels=False) + 1
    assert fit(frame, *LINEAR)["task"] == "regression"  # a grade from 1 to 7
    frame["y"] = np.array([200, 201, 301, 302, 404, 410, 500])[frame["y"] - 1]
    assert fit(frame, *LINEAR, "--task", "regression")["task"] == "regression"
    counts = np.minimum(np.arange(len(frame)), 14)[::-1] % 14
    assert fit(frame.assign(y=counts), *LINEAR)["task"] == "regression"
    assert fit(frame, *LINEAR)["test"]["accuracy"] > 0.8
    said = predict(frame)
    assert_allclose(said.filter(like="probability_").sum(axis=1), 1)
    assert (said["prediction"] == frame["y"]).mean() > 0.9
    assert (
        fit(frame.assign(y=(1000 * frame["x"]).astype(int) + 5000), *LINEAR)["task"] == "regression"
    )


def test_a_named_penalty_gives_one_network_even_on_a_linear_table(fit):
    frame = make_table(300)
    result = fit(frame.assign(y=frame["y"] - frame["x"] ** 2), "--penalty", "l2")
    assert (result["model"], [member["name"] for member in result["blend"]]) == ("mlp", ["network"])
    assert "the linear model has" in Path("hooke-out/report.html").read_text("utf-8")


def test_split_off_rows_return_to_the_fit_and_a_test_file_never_does(fit, predict):
    frame = make_table(300)
    inputs = frame.drop(columns="y")
    gamma = fit(frame, *LINEAR)["gamma"]
    assert_allclose(
        predict(inputs)["prediction"],
        hooke.LinearRegressor(gamma=gamma).fit(inputs, frame["y"]).predict(inputs),
    )
    said = []
    for shift in (0, 100):
        make_table(50, seed=1).eval(f"y = y + {shift}").to_csv("test.csv", index=False)
        assert (fit(frame, *LINEAR, "--test", "test.csv")["test"]["rmse"] > 90) == bool(shift)
        said.append(predict(inputs))
    assert said[0].equals(said[1])


def test_fitting_loads_neither_pandas_nor_scipys_statistics():
    code = (
        "import sys, hooke; hooke.MLPClassifier, hooke.LinearRegressor;"
        "import hooke.analysis._fitting; print({'pandas', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_test_rows_play_no_part_in_the_choice(fit):
    frame = make_table(300).assign(day=range(300))
    before = fit(frame, "--model", "linear", "--time", "day")
    frame.loc[240:, "y"] *= -3
    after = fit(frame, "--model", "linear", "--time", "day")
    assert (after["gamma"], after["penalty"]) == (before["gamma"], before["penalty"])
    assert after["test"]["rmse"] > 2 * before["test"]["rmse"]


def test_a_small_table_is_tested_by_nested_folds(fit):
    test = fit(make_table(40), *LINEAR)["test"]
    assert (test["method"], test["rows"]) == ("nested", 40)
    assert "cross-validation tested 40 rows" in Path("hooke-out/report.html").read_text("utf-8")


def test_groups_stay_apart(fit, random):
    people = random.integers(40, size=400)
    frame = pd.DataFrame(
        {
            "who": people,
            "home": [f"h{k}" for k in people],
            "y": random.normal(size=40)[people] + 0.01 * random.normal(size=400),
        }
    )
    assert fit(frame, *LINEAR)["test"]["rmse"] < 0.2
    assert fit(frame, *LINEAR, "--group", "who")["test"]["rmse"] > 0.5


def test_dated_rows_point_to_time_which_adds_the_last_value(fit, random):
    frame = make_table(300).assign(
        day=pd.date_range("2020-01-01", periods=300), y=random.normal(size=300).cumsum()
    )
    assert "--time" in " ".join(fit(frame, *LINEAR)["warnings"])
    last = fit(frame, *LINEAR, "--time", "day")["baselines"]["last value"]["rmse"]
    assert last == pytest.approx(np.sqrt(np.mean(frame["y"].diff()[240:] ** 2)))


def test_weights_drops_types_and_factors(fit):
    frame = make_table(300).assign(w=[0, 1, 2] * 100, code=[1, 2, 3, 4] * 75)
    result = fit(
        frame,
        "--model",
        "linear",
        "--penalty",
        "l1",
        "--weight",
        "w",
        "--drop",
        "X",
        "--type",
        "code=category",
        "--input-factor",
        "z=1e9",
    )
    assert result["rows_used"] == 200
    assert [result["columns"][name] for name in ("w", "x", "code")] == [
        "ignored",
        "ignored",
        "category",
    ]
    assert "z" not in result["inputs_kept"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["--budget", "3", "--penalty", "l1"],
        ["--gamma", "2", "--penalty", "elasticnet"],
        ["--gamma", "0", "--penalty", "l2"],
        [
            "--hidden",
            "6,6",
            "--activation",
            "tanh",
            "--layer-factors",
            "increasing",
            "--penalty",
            "inputs",
        ],
    ],
    ids=" ".join,
)
def test_every_penalty_is_on_the_command_line(fit, arguments):
    result = fit(make_table(200), "--max-steps", 300, *arguments)
    assert result["penalty"] == arguments[-1]
    assert result["test"]["rmse"] < result["baselines"]["constant"]["rmse"]


def test_a_network_can_be_tied_to_an_earlier_one(fit):
    fit(make_table(400), "--model", "mlp", "--penalty", "l2", "--out", "first")
    assert fit(make_table(20, seed=2), "--prior", "first/model.hooke")["test"]["rmse"] < 0.55


def test_next_months_file_keeps_its_rows_and_gets_flags(fit, predict):
    fit(make_table(200), *LINEAR)
    said = predict(
        pd.DataFrame({"X ": ["1", "1", "?", "900"], "z": 0, "kind": ["a", " A", "new", "b"]})
    )
    assert said["prediction"][0] == said["prediction"][1]
    assert said["flags"].fillna("").tolist() == [
        "",
        "",
        "an unseen level in kind",
        "a value far outside the training range in x",
    ]


def test_text_stays_text_in_csv_and_the_terminal(fit, predict, hooke_command):
    frame = make_table(200).rename(columns={"x": "\x1b[31m$x^$"})
    fit(frame.assign(y=np.where(frame["z"] > 0, "=1+1", "@x")), *LINEAR)
    said = predict(
        frame.assign(**{"=note": "+cmd|x", "debt": -5}), "--keep", "=note", "--keep", "debt"
    )
    assert set(said["prediction"]) == {"'=1+1", "'@x"}
    assert (said["'=note"][0], said["debt"][0]) == ("'+cmd|x", -5)
    assert "\x1b" not in hooke_command("fit", "table.csv", "--target", "y", *LINEAR).out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit nowhere.csv --target y", "No such file"),
        ("fit table.csv --target yy", "Nearest: 'y'"),
        ("fit table.csv --target y --gamma big", "--gamma takes"),
        ("fit table.csv --target y --test-size 2", "between 0 and 1"),
        ("fit table.csv --target y --out table.csv", "must be a folder"),
        ("fit table.csv --target y --type x=float", "'number', 'category'"),
        ("fit table.csv --target y --drop x,z,kind", "No column is left"),
        ("fit table.csv --target kind --task regression", "numbers are needed"),
        ("predict table.csv table.csv", "not a Hooke model"),
        ("predict hooke-out table.csv --out link.csv", "overwrite an input"),
        ("predict hooke-out table.csv --out hooke-out/model.hooke", "overwrite an input"),
        ("predict hooke-out short.csv --out said.csv", "no column 'z'"),
    ],
)
def test_an_error_is_one_line_and_nothing_is_lost(fit, hooke_command, arguments, cause):
    fit(make_table(200), *LINEAR)
    make_table(9)[["x", "kind"]].to_csv("short.csv")
    os.link("table.csv", "link.csv")

    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before, result = files(), hooke_command(*arguments.split())
    assert result.code
    assert cause in result.err
    assert "\n" not in result.err.strip()
    assert files() == before


def test_help_loads_no_numerical_library():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "hooke", "--help"],
        capture_output=True,
        text=True,
    )
    assert "predict" in run.stdout
    assert "numpy" not in run.stderr
