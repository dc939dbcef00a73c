"""The whole graph of a fitted model, from the user's columns to predictions and intervals."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from hooke import __version__
from hooke._storage import PathLike, replacing
from hooke.model._fitted import FittedModel, blended
from hooke.model._intervals import DEFAULT_LEVEL
from hooke.tables._encoding import columns_of

try:
    from onnx import helper
except ModuleNotFoundError as error:
    raise ImportError("Export needs the onnx package: pip install 'hooke[onnx]'.") from error

from hooke.export._columns import GraphInputs, expand, read_values
from hooke.export._graph import OPSETS, Graph, Tensor


def write_onnx(
    model: FittedModel, path: PathLike, level: float | None = None, exposure: str | None = None
) -> Graph:
    """With no `level`, 90% intervals if the model has any. `exposure` names one more input."""
    level = DEFAULT_LEVEL if level is None and model.intervals else level
    exposure = exposure or (model.origin.exposure if model.origin else None)
    columns, is_regression = columns_of(model.encoding), model.classes is None
    used = [column.name for column in columns if column.kind != "ignored"]
    if not used:
        raise ValueError("This model reads no column, so its graph would have no input.")
    if exposure in used:
        raise ValueError(f"The exposure needs a name of its own; {exposure!r} is a column.")
    outputs = ["prediction"] if is_regression else ["prediction", "probabilities"]
    outputs += [] if level is None else ["lower", "upper"]
    names = _input_names([*used, *([exposure] if exposure else [])], outputs)
    graph = Graph([*names.values(), *outputs])

    values = read_values(graph, columns, names)
    found = _by_member(model, *expand(values, columns))
    predictions: Any = blended(found)
    details: dict[str, Any] = {"inputs": names}
    if is_regression:
        amounts = None
        if exposure:
            amounts = graph.input(names[exposure], float, "What the predicted rate applies to.")
            predictions = predictions * amounts[:, None]
        results = {"prediction": (predictions, "In the target's units.")}
        if level is not None:
            ends = model.interval_of(values, found, level, amounts)
            for side, name in enumerate(("lower", "upper")):
                results[name] = ends[..., side], f"The {name} end of the {100 * level:g}% interval."
            details["level"] = float(level)
        for name, (tensor, description) in results.items():
            graph.output(name, tensor[:, 0] if model.is_flat else tensor, description)
    else:
        labels = _labels(model.classes)
        graph.output("prediction", _likeliest(predictions, labels), "The most probable class.")
        graph.output("probabilities", predictions, "Of each class, as the metadata lists them.")
        details["classes"] = labels.tolist()
    _save(graph, details, path)
    return graph


def _input_names(columns: Sequence[str], outputs: Collection[str]) -> dict[str, str]:
    """Inputs and outputs share one set of names, in which the empty name is not allowed."""
    names, taken = {}, {*columns, *outputs}
    for column in columns:
        name = column
        while name in taken and (name != column or name in outputs or not name):
            name += " (input)"
        names[column] = name
        taken.add(name)
    return names


def _by_member(model: FittedModel, dense: Any, lookups: list[Any]) -> Any:
    n_levels = model.encoding.n_levels
    inputs = {own: GraphInputs.of(dense, lookups, n_levels, own) for own in model.features}
    found = []
    outputs: Any
    for member, outputs in model.member_outputs(inputs):
        if member.likelihood.has_classes:
            if outputs.shape[-1] == 1:  # two classes share the logit of the second
                outputs = outputs * np.array([0.0, 1.0])
            predictions = outputs.graph.add("Softmax", outputs, like=outputs.example)
        else:
            predictions = member.likelihood.predictions(outputs)
        found.append((member.share, model.bounded(predictions)))
    return found


def _labels(classes: Any) -> Any:
    """As booleans, 64-bit integers, doubles or text, which every runtime has."""
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    dtype = {"b": bool, "i": np.int64, "u": np.int64, "f": float}.get(labels.dtype.kind)
    return labels.astype(dtype) if dtype else labels.astype(str).astype(object)


def _likeliest(probabilities: Any, labels: Any) -> Tensor:
    graph: Graph = probabilities.graph
    place = graph.add("ArgMax", probabilities, like=[0], axis=1, keepdims=0)
    return graph.add("Gather", labels, place, like=labels[:1])


def _save(graph: Graph, details: dict[str, Any], path: PathLike) -> None:
    nodes, constants = graph.needed()
    proto = helper.make_model_gen_version(
        helper.make_graph(nodes, "hooke", graph.inputs, graph.outputs, constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        producer_name="hooke",
        producer_version=__version__,
    )
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in details.items()})
    with replacing(path) as file:
        file.write(proto.SerializeToString())
