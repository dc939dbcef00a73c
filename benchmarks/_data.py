"""The benchmark tables, their test splits and their error measure."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split


@dataclass(frozen=True)
class Table:
    name: str
    X: pd.DataFrame
    y: np.ndarray
    is_regression: bool
    held_out: bool
    """Whether the table played no part in the choice of defaults."""
    target_kind: str | None
    exposure: str | None
    """The column of X that the target is counted over."""

    @property
    def n_splits(self):
        return 5 if len(self.y) < 1000 else 3 if len(self.y) < 3000 else 1

    def split(self, seed):
        """X_train, X_test, y_train, y_test, with a fifth of the rows for the test."""
        classes = None if self.is_regression else self.y
        return train_test_split(self.X, self.y, test_size=0.2, random_state=seed, stratify=classes)

    def error(self, model, X, y):
        """RMSE or log-loss."""
        if self.is_regression:
            return float(root_mean_squared_error(y, model.predict(X)))
        return float(log_loss(y, model.predict_proba(X), labels=np.unique(self.y)))


def load_tables(data, names=None, with_exposures=False):
    """Tables from small to large. One with an exposure comes only when it is asked for."""
    folder = Path(data) / "tables"
    index = sorted(json.loads((folder / "index.json").read_text()), key=lambda e: e["rows"])
    for entry in index:
        name = entry["file"].split(".")[0]
        if name not in names if names else "exposure" in entry and not with_exposures:
            continue
        X = pd.read_csv(folder / entry["file"])
        y = X.pop(entry["target"]).to_numpy()
        is_regression = entry["task"] == "regression"
        y = y.astype(float) if is_regression else np.unique(y, return_inverse=True)[1]
        details = entry["role"] == "check", entry.get("target_kind"), entry.get("exposure")
        yield Table(name, X, y, is_regression, *details)
