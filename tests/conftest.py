import os
import shutil
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

# Two test processes share the cores, so idle threads must sleep rather than spin.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

import numpy as np
import pytest

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("KERAS_BACKEND", "torch")
# A background job inherits an ignored Ctrl-C, and the tests of it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("HOOKE_DATA", ROOT.parent / "shared" / "data")).resolve()


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the project."""
    if not DATA.is_dir():
        assert "HOOKE_DATA" not in os.environ, f"HOOKE_DATA is {DATA}, which is not a folder"
        pytest.skip("HOOKE_DATA does not name the public data")
    return DATA


def pytest_addoption(parser):
    parser.addoption(
        "--strict-skips",
        action="store_true",
        help="fail on a skip for a missing package, or of a test whose public data is present",
    )


def _forbid_skip(report, config, has_its_data=False):
    if report.skipped and config.getoption("--strict-skips") and not hasattr(report, "wasxfail"):
        reason = report.longrepr[-1]
        if has_its_data or "could not import" in reason:
            report.outcome, report.longrepr = "failed", f"This must not be skipped. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    has_its_data = "data" in getattr(item, "fixturenames", ()) and DATA.is_dir()
    return _forbid_skip((yield), item.config, has_its_data)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """A module that is skipped as a whole would take its tests on public data with it."""
    return _forbid_skip((yield), collector.config)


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
