"""Prediction speed in Python beside CatBoost's, and ONNX Runtime's agreement with Hooke.

python benchmarks/serving.py DATA [--parts one_row agreement]
"""

import json
import tempfile
import timeit

import numpy as np
import onnxruntime
import pandas as pd
from _data import load_tables
from _timing import faster, header, row, run_parts

import hooke


def exported(model):
    with tempfile.TemporaryDirectory() as folder:
        model.to_onnx(f"{folder}/model.onnx")
        return onnxruntime.InferenceSession(f"{folder}/model.onnx")


def as_inputs(session, X):
    names = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    is_text = {one.name: one.type == "tensor(string)" for one in session.get_inputs()}
    return {
        name: X[column].fillna("").astype(str).to_numpy(object)
        if is_text[name]
        else X[column].to_numpy(float)
        for column, name in names.items()
    }


def microseconds(function):
    return min(timeit.repeat(function, number=100, repeat=7)) * 1e4


def one_row(data):
    """Default models on 3,000 generated rows of 20 columns."""
    from catboost import CatBoostRegressor

    header("Text columns", "CatBoost, µs", "Hooke", "Faster", "A dict", "Interval", "ONNX Runtime")
    for n_text in (0, 5):
        random = np.random.default_rng(0)
        X = pd.DataFrame(random.normal(size=(3000, 20))).add_prefix("c")
        y = np.sin(2 * X.c0) + X.c1 * X.c2 + (X.c3 > 0) + 0.3 * random.normal(size=len(X))
        text = list(X.columns[20 - n_text :])
        X = X.assign(**{name: random.choice(list("abcdef"), len(X)) for name in text})
        model = hooke.MLPRegressor(random_state=0).fit(X, y)
        peer = CatBoostRegressor(verbose=False, allow_writing_files=False)
        peer.fit(X, y, cat_features=text)
        frame, record, session = X[:1], X.iloc[0].to_dict(), exported(model)
        inputs = as_inputs(session, frame)
        theirs, ours, *others = map(
            microseconds,
            [
                lambda: peer.predict(frame),
                lambda: model.predict(frame),
                lambda: model.predict(record),
                lambda: model.predict_interval(frame),
                lambda: session.run(None, inputs),
            ],
        )
        row(n_text, theirs, ours, faster(theirs, ours), *others)


def agreement(data):
    """Small, quick blends. Differences are in the target's spread, or in probability."""
    header("Table", "ONNX Runtime's largest difference", "In a batch of over 20,000 rows")
    for table in load_tables(data):
        X, new, y, _ = table.split(0)
        kind = hooke.MLPRegressor if table.is_regression else hooke.MLPClassifier
        model = kind(hidden_layer_sizes=(8, 8), max_steps=100, cv=2, random_state=0)
        session, new = exported(model.fit(X[:1500], y[:1500])), new[:1000]
        found = session.run(None, as_inputs(session, new))
        predict = model.predict if table.is_regression else model.predict_proba
        own, unit = predict(new), y.std() if table.is_regression else 1
        if table.is_regression:
            gap = np.column_stack(found) - np.column_stack([own, model.predict_interval(new)])
        else:
            gap = found[1] - own
            assert (found[0] == model.predict(new)).all()
        among_many = predict(new.iloc[np.arange(20_001) % len(new)])[: len(new)] - own
        row(table.name, *(float(np.abs(part).max() / unit) for part in (gap, among_many)))


if __name__ == "__main__":
    run_parts(__doc__, one_row, agreement)
