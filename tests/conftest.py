import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("KERAS_BACKEND", "torch")
ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the project."""
    folder = Path(os.environ.get("HOOKE_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("HOOKE_DATA does not name the public data")
    return folder


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def regression(random):
    """120 rows of six inputs on unlike scales, of which three matter."""
    X = random.normal(size=(120, 6))
    y = X[:, :3] @ [2.0, -1.0, 0.5] + random.normal(size=120) + 7
    return X * [1, 2, 0.5, 3, 1, 1] + [0, 1, 0, -2, 0, 0], y


@pytest.fixture
def hooke_command(capsys, monkeypatch, tmp_path):
    """Runs the command line in this process, in an empty folder."""
    from hooke.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HOOKE_DEBUG", raising=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hooke", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        code = stop.value.code
        if isinstance(code, str):
            code, err = 1, err + code
        return SimpleNamespace(code=code or 0, out=out, err=err)

    return run


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("no Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)
