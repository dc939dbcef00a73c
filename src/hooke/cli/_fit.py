"""``hooke fit``."""

import json
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

import hooke
from hooke.cli import _options as options

if TYPE_CHECKING:
    from hooke.analysis._fitting import Analysis
    from hooke.tables._reading import ReadOptions

_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")


@options.reads_a_table
def fit(
    reading: "ReadOptions",
    file: options.File,
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    out: Annotated[Path, Option(metavar="DIR", help="For model.hooke and report.html.")] = Path(
        "hooke-out"
    ),
    as_json: options.Json = False,
    model: Annotated[
        Literal["auto", "mlp", "linear"],
        Option(help="auto blends networks and linear models; the others keep to one kind."),
    ] = "auto",
    penalty: Annotated[
        Literal["auto", "l2", "l1", "elasticnet", "inputs", "sparse"] | None,
        Option(help="By default auto, the blend. Any other gives one network."),
    ] = None,
    loss: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="squared_error (the default), poisson, gamma, tweedie, huber or quantile. The "
            "last three take a power, a delta or a level, as in quantile:0.9.",
        ),
    ] = None,
    exposure: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Fit the target per unit of this; poisson by default."),
    ] = None,
    gamma: Annotated[
        str, Option(metavar="G", help="A strength, or several with commas between.")
    ] = "auto",
    rule: Annotated[
        Literal["min", "1se"], Option(help="1se prefers a stronger penalty, within the noise.")
    ] = "min",
    budget: Annotated[
        float | None,
        Option(metavar="B", help="Bound the penalty's value instead of choosing gamma."),
    ] = None,
    task: Annotated[
        Literal["regression", "classification"] | None,
        Option(help="By default, guessed from the target."),
    ] = None,
    test: Annotated[
        Path | None, Option(metavar="FILE", help="Test on this file, and never fit to it.")
    ] = None,
    test_size: Annotated[
        float | None, Option(metavar="F", help="The share of rows to test on; 0.2 by default.")
    ] = None,
    group: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="Keep each group on one side of every split; with --time, the series of a panel.",
        ),
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="Always predict later rows from earlier ones.")
    ] = None,
    weight: Annotated[
        str | None, Option(metavar="COLUMN", help="Row weights: 2 counts as a repeated row.")
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave a column out. Repeatable.")
    ] = None,
    types: Annotated[
        list[str] | None,
        Option(
            "--type",
            metavar="COLUMN=TYPE",
            help="number, category, exact, date or ignored. Repeatable.",
        ),
    ] = None,
    input_factor: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=F", help="Multiply gamma for one column; 0 frees it. Repeatable."),
    ] = None,
    prior: Annotated[
        Path | None,
        Option(metavar="MODEL", help="Pull the weights towards this earlier model's."),
    ] = None,
    hidden: Annotated[
        str | None, Option(metavar="SIZES", help="The network's hidden layers, such as 64,64.")
    ] = None,
    activation: Annotated[
        Literal["relu", "tanh", "silu"] | None, Option(help="The network's activation.")
    ] = None,
    layer_factors: Annotated[
        str | None,
        Option(metavar="F", help="increasing, auto, or a factor per layer with commas between."),
    ] = None,
    max_steps: Annotated[
        int | None, Option(metavar="N", min=1, help="Training steps of each network.")
    ] = None,
    device: Annotated[Literal["auto", "cpu", "gpu"], Option(help="Where networks train.")] = "auto",
    seed: Annotated[int, Option(metavar="N", min=0, help="For splits and starting weights.")] = 0,
    jobs: Annotated[int, Option(metavar="N", help="Cores to use; -1 is all.")] = -1,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")
    ] = None,
) -> None:
    """Choose a model and its strength, test it, and write the model and a report."""
    if test_size is not None and (test or not 0 < test_size < 1):
        raise ValueError("--test-size must lie between 0 and 1, and cannot go with --test.")
    model_path, report_path = out / "model.hooke", out / "report.html"
    options.refuse_overwriting([model_path, report_path], [file, test, prior])
    if blocker := next((p for p in (out, *out.parents) if p.exists() and not p.is_dir()), None):
        raise ValueError(f"--out must be a folder, and {blocker} is a file.")
    network = {
        "hidden_layer_sizes": hidden and _numbers("--hidden", hidden, int),
        "activation": activation,
        "layer_factors": layer_factors
        and _numbers("--layer-factors", layer_factors, float, "increasing", "auto"),
        "max_steps": max_steps,
        "device": device,
    }
    factors = {
        name: _numbers("--input-factor", f, float)[0]
        for name, f in _pairs("--input-factor", input_factor).items()
    }
    # A single strength is a list too, so that it is validated for the intervals' sake.
    strengths = _numbers("--gamma", gamma, float, "auto")
    arguments = {
        "gamma": strengths,
        "rule": rule,
        "budget": budget,
        "input_factors": factors or None,
    }

    from hooke.analysis._dataset import Roles, read_table
    from hooke.tables._reading import TableFile

    likelihood, earlier = _likelihood(loss) if loss else None, prior and hooke.load(prior)
    if earlier and hasattr(earlier, "loss_"):
        likelihood = likelihood or earlier.loss_
        exposure = exposure or getattr(earlier.model_.origin, "exposure", None)
    if exposure and not likelihood:
        likelihood = _likelihood("poisson")
    if task == "classification" and (loss or exposure):
        raise ValueError("--loss and --exposure are for a quantity, and not for classes.")
    task = task or ("regression" if likelihood else "classification" if earlier else None)
    roles = Roles(target, task, group, time, weight, drop or (), _pairs("--type", types), exposure)
    table = read_table(TableFile(file, reading, [target]), roles)

    from hooke.analysis import _applying as applying
    from hooke.analysis import _fitting as fitting
    from hooke.analysis import _wording as wording
    from hooke.cli._summaries import show_fit

    tested = applying.read_test_file(test, reading, table) if test else None
    chosen: Any = penalty or ("auto" if budget is None else "l2")
    if earlier:
        if penalty or model == "linear":
            raise ValueError("--prior sets the penalty and the model, so leave those out.")
        chosen = hooke.GaussianPrior(earlier)
        model = "linear" if hasattr(earlier, "coef_") else "mlp"
    settings = fitting.Settings(
        model,
        arguments | {"penalty": chosen},
        {name: value for name, value in network.items() if value},
        {"random_state": seed, "n_jobs": jobs, "verbose": sys.stderr.isatty()},
        likelihood,
        test_size,
    )
    with _cluster(scheduler), ThreadPoolExecutor(1) as idle_core:
        if model != "linear":
            import_module("hooke.network._solver")
            idle_core.submit(import_module, "hooke.report")  # while the network compiles
        analysis = fitting.analyse(table, settings, tested)
    _write(analysis, file, model_path, report_path)
    if as_json:
        files = {"model_file": str(model_path), "report_file": str(report_path)}
        print(json.dumps(wording.as_json(analysis) | files, indent=2))
    else:
        show_fit(analysis, model_path, report_path)


def _numbers(option: str, text: str, kind: type, *words: str) -> Any:
    try:
        return text if text in words else [kind(part) for part in text.split(",")]
    except ValueError:
        allowed = " or ".join([*words, "numbers with commas between"])
        raise ValueError(f"{option} takes {allowed}; got {text!r}.") from None


def _pairs(option: str, texts: list[str] | None) -> dict[str, str]:
    for text in texts or ():
        if "=" not in text:
            raise ValueError(f"{option} takes COLUMN=VALUE; got {text!r}.")
    return dict(text.rpartition("=")[::2] for text in texts or ())


def _likelihood(text: str) -> Any:
    """From a name, perhaps with a colon and its parameter."""
    from hooke._losses import NAMED, Huber, Quantile, Tweedie, as_likelihood

    name, colon, parameter = text.lower().partition(":")
    kinds: dict[str, Any] = {"tweedie": Tweedie, "huber": Huber, "quantile": Quantile}
    try:
        found = kinds[name](float(parameter)) if colon else NAMED[name]
    except KeyError, ValueError:
        raise ValueError(
            f"--loss takes {', '.join(NAMED)}, or tweedie:POWER, huber:DELTA or quantile:LEVEL; "
            f"got {text!r}."
        ) from None
    return as_likelihood(found)


@contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise ImportError(
            "--scheduler needs Dask: pip install '.[dask]' in Hooke's folder."
        ) from None
    with Client(address, timeout=10), joblib.parallel_config(backend="dask"):
        yield


def _write(analysis: Analysis, source: Path, model_path: Path, report_path: Path) -> None:
    from hooke._storage import replacing
    from hooke.report import render

    earlier = _names_for_earlier(model_path, report_path)
    if model_path in earlier:
        analysis.warnings.insert(0, f"The earlier model is kept as {earlier[model_path]}.")
    page = render(analysis, source.name, shlex.join(["hooke", *sys.argv[1:]]), model_path)
    model_path.parent.mkdir(parents=True, exist_ok=True)
    # Nested, so that a full disk leaves the earlier model and its report as they were.
    with replacing(report_path) as report, ExitStack() as copies:
        report.write(_CONTROL.sub("\ufffd", page).encode(errors="replace"))
        report.flush()
        for path, kept in earlier.items():
            with replacing(kept) as copy, path.open("rb") as original:
                shutil.copyfileobj(original, copy)
            copies.callback(kept.unlink)
            shutil.copystat(path, kept)
        analysis.model.save(model_path)
        copies.pop_all()  # they are needed only now that the earlier model is replaced


def _names_for_earlier(*paths: Path) -> dict[Path, Path]:
    """If there is a model already, the first free names such as model-1.hooke and report-1.html."""
    if not paths[0].is_file():
        return {}
    numbered = ({path: path.with_stem(f"{path.stem}-{k}") for path in paths} for k in count(1))
    free = next(names for names in numbered if not any(map(Path.exists, names.values())))
    return {path: name for path, name in free.items() if path.is_file()}
