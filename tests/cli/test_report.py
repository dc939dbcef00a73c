"""The report says what was done, whatever the options, and reads well on a screen and on paper."""

import base64
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import Ridge

import hooke
from tests import pages
from tests.cli.test_commands import make_table

RIDGE = "--model linear --penalty l2"
QUICK = "--max-steps 300"
HEADINGS = [
    "How good",
    "What drives",
    "Where does it go wrong",
    "What do I do",
    "How was it chosen",
]


def picture_texts(result, description):
    address = re.search(rf'alt="{description}[^>]*base64,([^"]*)', result.page)[1]
    return re.findall(r">([^<]*)</text>", base64.b64decode(address).decode())


def assert_says(result, said, unsaid=()):
    assert [text for text in said if text not in result.text] == [], result.text
    assert [text for text in unsaid if text in result.text] == [], result.text


def test_a_blend_names_its_priors_and_tells_no_story_of_one_strength(report):
    result = report(make_table(500), QUICK)
    places = [result.text.index(heading) for heading in HEADINGS]
    assert places == sorted(places)
    assert "γ" not in result.text[: places[-1]]
    said = [
        "a blend of priors",
        "no single γ",
        "hooke predict hooke-out/model.hooke",
        "RMSE is the",
    ]
    assert_says(result, said, ["alpha", "effective parameters", "Gaussian prior"])
    heaviest = result.blend[0]["name"]
    share = sum(entry["share"] for entry in result.blend if entry["name"] == heaviest)
    assert f"{share:.0%} {heaviest}" in result.text
    assert re.search(
        r"As x goes .*? falls from \S+ to \S+ at -?0\.\d+, and then rises", result.text
    )
    assert re.search(r"As z goes from -\S+ to \S+ the mean predicted y rises from", result.text)
    assert "is highest where kind is 'a'" in result.text

    kept = report(make_table(200, seed=5), f"{QUICK} --prior hooke-out/model.hooke --out next")
    assert kept.gamma is None
    said = ["the earlier model, unchanged", "so the earlier model is kept"]
    assert_says(kept, said, ["went back into", "γ = inf", "Laplace", "effective parameters"])


@pytest.mark.parametrize(
    ("options", "said", "unsaid"),
    [
        (
            RIDGE,
            ["Validation compared", "Gaussian prior", "Ridge alpha", "training rows, less"],
            [],
        ),
        (
            f"{RIDGE} --gamma 1",
            ["γ = 1. That strength was given", "Ridge alpha = 1 "],
            ["compared", "searched", "A larger γ"],
        ),
        (f"{RIDGE} --gamma 0", ["flat prior"], ["alpha", "Gaussian"]),
        (
            f"{RIDGE} --gamma 1,10,100 --rule 1se",
            ["3 strengths that were given", "one-standard-error rule took"],
            [],
        ),
        ("--model linear --budget 0.5", ["budget of 0.5"], ["compared", "In validation", "90%"]),
        (
            "--model linear --penalty l1 --input-factor x=1e9 --drop site",
            ["by 1e+09 for x", "Laplace", "not used: the penalty set", "dropped with --drop"],
            ["alpha", "other libraries"],
        ),
        ("--model linear --penalty elasticnet", ["between Gaussian and Laplace"], ["alpha"]),
        ("--model linear", ["were all tried", "validation rows, which"], ["network"]),
        (f"{RIDGE} --group site", ["all rows of one site stayed on one side"], []),
        (f"{RIDGE} --time w", ["later rows by w", "the latest"], ["one side"]),
        (f"{RIDGE} --test table.csv", ["of the test file", "line in the test file"], ["went back"]),
        (
            f"{QUICK} --gamma 1 --hidden 6 --layer-factors 1,3",
            ["multiplied by 1 and 3, as asked", "in each network"],
            ["alpha", "within about"],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_option_is_explained(report, options, said, unsaid):
    frame = make_table(200).assign(site=[f"s{k % 20}" for k in range(200)], w=np.arange(200) ** 2)
    assert_says(report(frame, options), said, unsaid)


def test_the_equivalent_alpha_gives_the_same_fit(report):
    frame = make_table(200)[["x", "z", "y"]]
    alpha = float(re.search(r"Ridge alpha = (\S+)", report(frame, f"{RIDGE} --gamma 40").text)[1])
    inputs = frame[["x", "z"]]
    peer = Ridge(alpha).fit(inputs / inputs.std(ddof=0), frame["y"])
    assert hooke.load("hooke-out/model.hooke").coef_ == pytest.approx(
        peer.coef_ / inputs.std(ddof=0)
    )


def test_an_update_is_pulled_towards_the_earlier_model(report):
    report(make_table(200), f"{RIDGE} --out first")
    result = report(make_table(200, seed=1).eval("y = y + 3 * z"), "--prior first/model.hooke")
    said = ["an update of the earlier model", "centred on the earlier model's weights"]
    assert_says(result, said, ["Laplace", "harder towards zero", "alpha"])


def test_the_validation_curve_is_in_the_tables_unit(report):
    frame = make_table(200).eval("y = 20 * y")
    result = report(frame, f"{RIDGE} --gamma 1,3")
    error = float(re.search(r"In validation it has RMSE ([\d.]+\d)", result.text)[1])
    assert error == pytest.approx(result.blend[0]["validation_error"] ** 0.5, rel=0.01)
    texts = picture_texts(result, "Training and validation")
    assert "RMSE" in texts
    assert 0.8 * error < max(float(text) for text in texts if text[0].isdigit()) < 1.2 * error


def test_columns_are_blamed_only_if_no_model_can_use_them(report, random):
    frame = make_table(300).assign(y=lambda own: own["z"] > 0.3)
    flattened = report(frame, f"{RIDGE} --gamma 1e9")
    assert_says(flattened, ["A linear model does better"], ["no sign that"])
    noise = report(frame.assign(y=random.normal(size=300)), RIDGE)
    assert_says(noise, ["no sign that", "No column stands out"], ["relies most"])


def test_a_better_last_value_and_missed_intervals_lead_the_report(report, random):
    days = np.arange(300)
    walk = 0.1 * random.normal(size=300).cumsum() + np.maximum(days - 240, 0)
    result = report(make_table(300).assign(day=days, y=walk), f"{RIDGE} --time day")
    ratio = result.test["rmse"] / result.baselines["last value"]["rmse"]
    assert f"last value does better: the model's RMSE is {ratio:.0f} times" in result.summary
    assert f"held only {result.test['coverage']:.0%}" in " ".join(result.warnings)
    assert "no better than the last value" not in result.text


def test_a_rare_class_is_judged_by_the_rows_found(report, hooke_command, random):
    frame = make_table(1500, seed=1)
    is_fraud = random.random(1500) < 1 / (1 + np.exp(3.6 - 0.8 * frame["z"]))
    frame["y"] = np.where(is_fraud, "fraud", "ok")
    result = report(frame, RIDGE)
    assert re.search(r"model finds 0 of the \d+ rows where y is 'fraud', and never", result.summary)
    assert (result.test["recall"], result.test["positive_class"]) == (0, "fraud")
    assert result.test["auc"] > 0.6
    assert result.test["thresholds"][0]["recall"] > 0.5
    assert_says(result, ["threshold below 0.5", "Calibration", "odds ratio"], ["no sign that"])

    scored = json.loads(hooke_command("evaluate", "hooke-out", "table.csv", "--json").out)
    risks = hooke.load("hooke-out/model.hooke").predict_proba(frame)[:, 0]
    assert scored["auc"] == pytest.approx(metrics.roc_auc_score(is_fraud, risks))
    lowest = scored["thresholds"][0]
    expected = metrics.precision_recall_fscore_support(
        is_fraud, risks >= lowest["threshold"], average=None
    )
    assert (lowest["precision"], lowest["recall"]) == pytest.approx(
        [expected[0][1], expected[1][1]]
    )
    assert sum(own["rows"] for own in scored["calibration"]) == 1500
    printed = hooke_command("evaluate", "hooke-out", "table.csv").out
    assert all(word in printed for word in ("AUC", "precision", "threshold", "calibration"))


def test_the_weighted_matrix_agrees_with_the_headline(report):
    frame = make_table(300).assign(w=lambda own: 1 + 4 * (own["z"] > 0), y=lambda own: own["y"] > 1)
    result = report(frame.assign(y=np.where(frame["y"], "hi", "lo")), f"{RIDGE} --weight w")
    counts = [int(text) for text in picture_texts(result, "The confusion") if text.isdigit()]
    assert (counts[0] + counts[3]) / sum(counts) == pytest.approx(result.test["accuracy"])
    assert_says(result, ["by weight", "counts as often as w says", "each counted by its w"])


def awkward_tables():
    random, frame = np.random.default_rng(0), make_table(600)
    script = "<script>alert(1)</script> $a_{$ " + "long" * 30
    frame = frame.rename(columns={"z": script, "x": "東京都の平均気温と降水量の合計値"})
    stores, days = random.integers(1, 15, 600), random.permutation(600)
    frame["store"] = [f"Store {k}" for k in stores]
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    y = frame["y"] + stores / 3 + days / 120
    yield frame.assign(y=123456789 * y), "--time day"
    yield frame.assign(y=np.where(y > 6, "<b>$", "a_long_name_for_the_lower_class")), ""
    for count in (8, 26):
        yield frame.assign(y=[f"Store {k}" for k in pd.qcut(y, count, labels=False)]), ""


def test_it_reads_well_in_a_browser(report, browser):
    page, events = browser.new_page(), []
    page.on("request", lambda own: own.url.startswith(("file:", "data:")) or events.append(own))
    page.on("dialog", events.append)
    page.on("console", lambda message: events.append(message.text))
    for k, (frame, options) in enumerate(awkward_tables()):
        result = report(frame, f"{RIDGE} --gamma 0.3,3 --out {k} {options}")
        page.goto(Path(result.report_file).resolve().as_uri())
        for screen in pages.SCREENS.values():
            page.set_viewport_size(screen)
            assert not pages.problems(page)
        assert frame.columns[1] in page.inner_text("body")
    assert_says(result, ["taken for", "The commonest mistakes"], ["diagonal"])
    assert not events

    def paper():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    assert paper() == "rgb(255, 255, 255)"
    page.emulate_media(color_scheme="dark")
    assert paper() == "rgb(18, 18, 18)"
    page.emulate_media(media="print")
    assert paper() == "rgb(255, 255, 255)"
    assert all(table.is_visible() for table in page.locator("table").all())
