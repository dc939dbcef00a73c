"""``hooke convert``."""

import json
from typing import Annotated, Literal

from typer import Argument, Context, Option

from hooke.cli._options import Json


def convert(
    context: Context,
    value: Annotated[
        float, Argument(metavar="VALUE", help="The number as the source library takes it.")
    ],
    source: Annotated[
        str,
        Option(
            "--source",
            "--from",
            metavar="NAME",
            help="Such as torch.SGD, sklearn.Ridge, keras.L2 or glmnet.",
        ),
    ],
    target: Annotated[
        str, Option("--target", "--to", metavar="NAME", help="gamma is Hooke's own.")
    ] = "gamma",
    n_samples: Annotated[
        int | None, Option("--n-samples", "--rows", metavar="N", help="Training rows.")
    ] = None,
    n_outputs: Annotated[
        int,
        Option(
            "--n-outputs",
            "--outputs",
            metavar="K",
            help="Outputs, labels or classes. Give 2 for cross_entropy over two classes.",
        ),
    ] = 1,
    loss: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="mse, cross_entropy, binary_cross_entropy, poisson, gamma, tweedie, huber or "
            "quantile. By default the named model's, else mse.",
        ),
    ] = None,
    penalty: Annotated[
        Literal["l2", "l1", "elasticnet"] | None,
        Option(help="By default what the names imply, else l2."),
    ] = None,
    l1_ratio: Annotated[float | None, Option(help="An elastic net's L1 share.")] = None,
    batch_size: Annotated[int | None, Option(help="For scikit-learn's MLP and AdamW.")] = None,
    total_weight: Annotated[
        float | None, Option(help="The sum of the row weights, if any.")
    ] = None,
    target_std: Annotated[float | None, Option(help="For glmnet's Gaussian ridge.")] = None,
    residual_scale: Annotated[
        float | None, Option(help="The scale_ of scikit-learn's fitted HuberRegressor.")
    ] = None,
    learning_rate: Annotated[float | None, Option(help="For AdamW.")] = None,
    new_n_samples: Annotated[
        int | None, Option(help="Carry AdamW's timescale to these rows.")
    ] = None,
    new_batch_size: Annotated[int | None, Option(help="And to this batch size.")] = None,
    new_learning_rate: Annotated[float | None, Option(help="And to this learning rate.")] = None,
    as_json: Json = False,
) -> None:
    """Turn one library's strength into the number that gives the same fit in another."""
    from hooke import conventions

    others = "value", "source", "target", "penalty", "l1_ratio", "as_json"
    facts = {name: given for name, given in context.params.items() if name not in others}
    try:
        if l1_ratio is None:
            result = {"value": conventions.convert(value, source, target, penalty=penalty, **facts)}
        else:
            both = conventions.convert_elastic_net(value, l1_ratio, source, target, **facts)
            result = dict(zip(("value", "l1_ratio"), both, strict=True))
    except conventions.MissingFact as error:
        option = f"--{error.name.replace('_', '-')}"
        raise ValueError(str(error).replace(error.name, option, 1)) from None
    if as_json:
        print(json.dumps(result))
    else:
        ratio = f" with l1_ratio {result['l1_ratio']:.6g}" if l1_ratio is not None else ""
        print(f"{result['value']:.6g}{ratio}")
