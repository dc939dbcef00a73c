"""``hooke export``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hooke.cli import _options as options
from hooke.cli._predict import Model, model_file
from hooke.cli._terminal import say, some

_MOST_LISTED = 30


def export(
    model: Model,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="Where to write the graph.")],
    level: Annotated[
        float | None,
        Option(metavar="SHARE", help="Of a regressor's prediction intervals. By default 0.9."),
    ] = None,
) -> None:
    """Write a model as an ONNX graph, which predicts without Python."""
    options.refuse_overwriting([out], [model_file(model)])

    from hooke.estimators._files import read
    from hooke.export._onnx import write_onnx

    graph = write_onnx(read(model_file(model)).model, out, level)
    for label, ends in (("Inputs", graph.inputs), ("Outputs", graph.outputs)):
        say(label, some([end.name for end in ends], _MOST_LISTED))
    say("Wrote", str(out), wrap=False)
