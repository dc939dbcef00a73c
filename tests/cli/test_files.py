"""What the command line asks about a file, and what it never loses."""

import json
import os
import signal
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

LINEAR = "--model", "linear", "--gamma", "0.001", "--penalty", "l2"


@pytest.fixture
def fit(hooke_command):
    def fit(columns, *arguments):
        pd.DataFrame(columns).to_csv("table.csv", index=False)
        result = hooke_command("fit", "table.csv", "--target", "y", "--json", *LINEAR, *arguments)
        assert result.code == 0, result.err
        return json.loads(result.out)

    return fit


@pytest.fixture
def predict(fit, hooke_command, random):
    """By a model that returns its input, m."""
    m = random.integers(90_000, size=200)
    fit({"m": m, "y": m})

    def predict(text, *arguments):
        Path("new.csv").write_text(text)
        result = hooke_command("predict", "hooke-out", "new.csv", *arguments)
        rows = result.out.splitlines()[1:]
        return result.err if result.code else [round(float(r.split(",")[0]), -1) for r in rows]

    return predict


def test_predict_asks_where_a_number_stays_ambiguous(predict):
    assert "--decimal" in predict("m;k\n45.000;a\n950;b\n")
    assert predict("m;k\n45.000;a\n950;b\n", "--decimal", ",") == [45_000, 950]
    assert predict("m;k\n45.000;0,5\n950;1\n") == [45_000, 950]
    assert predict("m,k\n40.000,a\n950,b\n") == [40, 950]
    assert predict("m\n1000,5\n2000,5\n") == [1000, 2000]


def test_empty_lines_inside_a_file_are_rows_and_a_footer_is_not(predict):
    assert len(predict("m\n10\n\n30\n\n\n")) == 3
    assert len(predict("k,m\na,10\n,\nvery very good indeed,\n")) == 3
    assert len(predict("m,k\n10,a\n\n30,b\n,\n")) == 4
    assert predict("m,k\n10,a\n30,b\n\nSource: the land registry\n") == [10, 30]


def test_an_odd_first_row_is_a_header_only_if_the_training_file_had_one(fit, hooke_command):
    numbers = [f"{k},{k % 7},{k % 5}" for k in range(0, 600, 3)]
    Path("new.csv").write_text("\n".join(["a,b,y", "kg,cm,m", *numbers]))
    for first, n_rows in (([], 201), (["kg,cm,m"], 200)):
        fit(pd.DataFrame([line.split(",") for line in first + numbers], columns=["a", "b", "y"]))
        assert len(hooke_command("predict", "hooke-out", "new.csv").out.splitlines()) == 1 + n_rows


def test_keep_returns_values_as_they_were(predict, hooke_command):
    kept = {"m": [1.125], "flag": [True], "id": [Decimal("123456789012345678")], "tags": [["a"]]}
    pl.DataFrame(kept).write_parquet("new.parquet")
    out = hooke_command("predict", "hooke-out", "new.parquet", "--keep", "flag,id,tags").out
    assert out.splitlines()[1].startswith("true,123456789012345678,['a'],")
    pd.DataFrame({"m": [1.125]}).to_excel("new.xlsx", index=False)
    assert "\n1.125," in hooke_command("predict", "hooke-out", "new.xlsx", "--keep", "m").out


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/stdout")
def test_out_can_be_standard_output(predict):
    command = [sys.executable, "-m", "hooke", "predict", "hooke-out", "table.csv"]
    piped = subprocess.run([*command, "--out", "/dev/stdout"], capture_output=True, check=True)
    assert len(piped.stdout.splitlines()) == 201
    Path("log").write_bytes(b"earlier\n")
    with open("log", "ab") as log:
        subprocess.run([*command, "--out", "/dev/stdout"], stdout=log, check=True)
    assert Path("log").read_bytes() == b"earlier\n" + piped.stdout


def test_a_code_for_no_reading_is_named_and_can_be_overruled(fit, random):
    x = random.uniform(5, 30, 300).round(1)
    table = {
        "x": np.where(np.arange(300) < 9, -200, x),
        "y": np.where(np.arange(300) > 289, -200, x),
    }
    result = fit(table)
    assert result["rows_used"] == 290
    assert sum("-200" in note and "--missing" in note for note in result["warnings"]) == 2
    assert fit(table, "--missing", "none")["rows_used"] == 300
    assert fit(table, "--missing", "-200", "--missing", x[20])["rows_used"] < 290


def test_every_column_left_out_and_every_guess_is_a_warning(fit, random):
    x = random.normal(size=200)
    table = {
        "id": range(200),
        "same": 1,
        "none": None,
        "text": [f"note {k}" for k in range(200)],
        "zip": random.choice([2134, 90210], 200),
        "sex": random.choice(["male", "Male", "female"], 200),
        "power": [f"{k} bhp" for k in random.integers(50, 99, 200)],
        "born": [f"25/01/{k}" for k in random.integers(40, 99, 200)],
    }
    said = fit(table | {"x": x, "y": x + random.normal(size=200)})["warnings"]
    assert [name for name in table if not any(repr(name) in note for note in said)] == []
    types = ["id=number", "same=number", "text=category", "zip=number", "sex=exact"]
    columns = fit(table | {"y": x}, *(f"--type={text}" for text in types))["columns"]
    assert [name for name, kind in columns.items() if kind == "ignored"] == ["none"]


def test_a_panel_is_split_by_time_and_has_a_last_value_for_each_group(fit, random):
    walks = 100 * np.arange(8) + random.normal(size=(50, 8)).cumsum(axis=0)
    month, city = np.indices(walks.shape).reshape(2, -1)
    panel = pd.DataFrame({"month": month, "city": [f"c{k}" for k in city], "y": walks.ravel()})
    result = fit(panel.sample(frac=1, random_state=0), "--time", "month", "--group", "city")
    expected = np.sqrt(np.mean(np.diff(walks, axis=0)[-10:] ** 2))
    assert result["baselines"]["last value"]["rmse"] == pytest.approx(expected)
    assert (result["test"]["rows"], result["columns"]["city"]) == (80, "category")
    panel[320:].iloc[::-1].to_csv("test.csv", index=False)
    result = fit(panel[:320], "--time", "month", "--group", "city", "--test", "test.csv")
    assert result["baselines"]["last value"]["rmse"] == pytest.approx(expected)
    result = fit(panel, "--time", "month")
    assert "last value" not in result["baselines"]
    assert any("--group" in note for note in result["warnings"])


def test_an_earlier_model_is_kept_beside_the_new_one(fit, random):
    saved = []
    for _ in range(3):
        x = random.normal(size=200)
        said = fit({"x": x, "y": x + random.normal(size=200)})["warnings"]
        saved.append(Path("hooke-out/model.hooke").read_bytes())
    assert [Path(f"hooke-out/model-{k}.hooke").read_bytes() for k in (1, 2)] == saved[:2]
    assert Path("hooke-out/report-2.html").exists()
    assert "model-2.hooke" in said[0]


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
def test_termination_leaves_no_draft(tmp_path):
    (tmp_path / "model").write_text("earlier")
    script = (
        "import os, signal, time; from hooke._storage import replacing\n"
        "with replacing('model') as a, replacing('report') as b:\n"
        "    a.write(b'half'); os.kill(os.getpid(), signal.SIGTERM); time.sleep(20)"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert run.returncode == -signal.SIGTERM
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model": "earlier"}


def test_control_characters_do_not_reach_the_report(hooke_command, random):
    x = random.normal(size=200)
    labels = np.where(x > 0, "a\0b", "c")
    pl.DataFrame({"x\0z": x, "k": labels[::-1].tolist(), "y": labels.tolist()}).write_parquet("t")
    assert hooke_command("fit", "t", "--target", "y", *LINEAR).code == 0
    assert "\0" not in Path("hooke-out/report.html").read_text()
