"""``--loss`` and ``--exposure``."""

import io
import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import huber
from sklearn import metrics

import hooke

RIDGE = "--model linear --penalty l2"


def make_claims(n_rows, seed=0):
    """The rate doubles in the city, and grows by 5% for each unit of x."""
    random = np.random.default_rng(seed)
    x, years = random.uniform(0, 20, n_rows), random.uniform(0.1, 8, n_rows).round(2)
    place = random.choice(["city", "village"], n_rows, p=[0.3, 0.7])
    rate = 0.8 * 1.05**x * np.where(place == "city", 2, 1)
    return pd.DataFrame({"x": x, "place": place, "years": years, "y": random.poisson(rate * years)})


@pytest.mark.parametrize(
    ("loss", "measure", "peer", "words"),
    [
        ("poisson", "deviance", metrics.mean_poisson_deviance, "rate ratio"),
        ("gamma", "deviance", metrics.mean_gamma_deviance, "Gamma deviance"),
        ("tweedie:1.3", "deviance", partial(metrics.mean_tweedie_deviance, power=1.3), "power 1.3"),
        (
            "quantile:0.9",
            "pinball_loss",
            partial(metrics.mean_pinball_loss, alpha=0.9),
            "0.9 quantile of y",
        ),
        ("huber:2", "huber_loss", lambda y, said: huber(2, y - said).mean(), "beyond 2.00"),
    ],
)
def test_the_test_score_and_baselines_are_in_the_loss(report, loss, measure, peer, words):
    train, test = (make_claims(200, seed).eval("y = y + 1") for seed in (0, 1))
    test.to_csv("test.csv", index=False)
    result = report(train, f"{RIDGE} --loss {loss} --test test.csv")
    model = hooke.load(result.model_file)
    assert result.loss == loss.partition(":")[0] == model.loss_.name
    assert result.test[measure] == pytest.approx(peer(test["y"], model.predict(test)))
    y = train["y"]
    best = {"quantile": y.quantile(0.9, "lower")}.get(result.loss, y.mean())
    if result.loss == "huber":
        best = minimize_scalar(partial(peer, y)).x
    constant = peer(test["y"], np.full(200, best))
    assert result.baselines["constant"][measure] == pytest.approx(constant, rel=1e-5)
    assert words in result.text
    assert "squared error" not in result.text


def test_an_exposure_fits_the_rate_and_predicts_counts(report, hooke_command):
    train, new = make_claims(1500), make_claims(2000, seed=1)
    result = report(train, f"{RIDGE} --exposure years")
    assert (result.loss, result.columns["years"]) == ("poisson", "ignored")
    assert result.rate_ratios == pytest.approx({"x": 1.05, "place=city": 2}, rel=0.03)
    rates = hooke.LinearRegressor(loss="poisson", gamma=result.gamma)
    rates.fit(train[["x", "place"]], train["y"] / train["years"], sample_weight=train["years"])

    def predict(frame):
        frame.to_csv("new.csv", index=False)
        said = hooke_command("predict", "hooke-out", "new.csv")
        return said.err if said.code else pd.read_csv(io.StringIO(said.out))

    said = predict(new)
    assert_allclose(said["prediction"], rates.predict(new) * new["years"], rtol=1e-4)
    is_held = new["y"].between(said["lower_90"], said["upper_90"])
    assert is_held.groupby(pd.qcut(new["years"], 4), observed=True).mean().between(0.86, 0.98).all()
    scored = json.loads(hooke_command("evaluate", "hooke-out", "new.csv", "--json").out)
    expected = metrics.mean_poisson_deviance(new["y"], said["prediction"]) / new["years"].mean()
    assert scored["deviance"] == pytest.approx(expected)
    assert scored["rmse"] == pytest.approx(
        metrics.root_mean_squared_error(new["y"], said["prediction"])
    )
    assert (scored["actual_count"], scored["coverage"]) == pytest.approx(
        (new["y"].sum(), is_held.mean())
    )

    said = predict(new[:3].assign(years=[0, None, -1]))
    assert said["prediction"].fillna(-1).tolist() == [0, -1, -1]
    assert said["flags"].fillna("").tolist() == ["", "no usable exposure", "no usable exposure"]
    assert "no column 'years'" in predict(new.drop(columns="years"))
    updated = report(new, "--prior hooke-out/model.hooke --out next")
    assert (updated.loss, updated.exposure) == ("poisson", "years")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--loss poisson", "zero or more, but line 7 has -3 (1 such in all)"),
        ("--loss gamma", "above zero, but line 5 has 0"),
        ("--exposure years", "line 7 has -3"),
        ("--exposure debt", "The exposure in line 2 is negative"),
        ("--exposure years --weight years", "is a weight already"),
        ("--loss poisson --task classification", "not for classes"),
        ("--loss poisson:2", "quantile:LEVEL"),
        ("--loss quantile:90", "between 0 and 1"),
    ],
)
def test_what_a_loss_cannot_take_is_named(hooke_command, options, cause):
    frame = make_claims(50).assign(debt=-np.arange(1, 51) % 7 - 9).eval("y = y + 1")
    frame.loc[[3, 5], "y"] = 0, -3
    frame.to_csv("table.csv", index=False)
    result = hooke_command("fit", "table.csv", "--target", "y", *options.split())
    assert result.code
    assert cause in result.err
