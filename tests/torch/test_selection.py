"""Which tensors are penalised, and the faults that audit finds."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn, optim

from hooke.torch import audit, param_groups, regularize
from hooke.torch._steps import is_decoupled
from tests.torch.modules import Recurrent, Transformer, cnn, mlp


def penalised(module, *arguments, **selection):
    return [
        entry.name for entry in audit(module, *arguments, **selection).tensors if entry.penalised
    ]


def test_roles_and_not_names_or_shapes_decide():
    block = [
        "self_attn.in_proj_weight",
        "self_attn.out_proj.weight",
        "linear1.weight",
        "linear2.weight",
    ]
    assert penalised(Transformer()) == [f"block.{name}" for name in block]
    assert penalised(Recurrent()) == ["lstm.weight_ih_l0", "lstm.weight_hh_l0", "head.weight"]
    assert penalised(cnn()) == ["1.weight", "5.weight"]
    assert penalised(nn.Sequential(nn.LayerNorm([4, 4]), nn.PReLU(4), nn.Linear(4, 1))) == [
        "2.weight"
    ]


def test_tied_embeddings_follow_the_policy_once():
    module = Transformer()
    for embeddings in (False, True):
        decayed, free = param_groups(module, 0.1, embeddings=embeddings)
        assert len(decayed["params"] + free["params"]) == len(list(module.parameters()))
        assert sum(tensor is module.head.weight for tensor in decayed["params"]) == embeddings


def test_a_modules_own_declarations_are_honoured():
    module = nn.Sequential(mlp(), nn.Linear(3, 3))
    module[1].weight._no_weight_decay = True
    module[0].no_weight_decay = lambda: {"2.weight"}
    assert penalised(module) == ["0.0.weight"]


def test_patterns_and_layer_factors():
    assert penalised(Recurrent(), exclude="lstm", include=["head.b*"]) == [
        "head.weight",
        "head.bias",
    ]
    with pytest.raises(ValueError, match=r"matches no tensor.*lstm\.weight_ih_l0"):
        param_groups(Recurrent(), 0.1, exclude="gru")
    assert [
        g["weight_decay"] for g in param_groups(Recurrent(), 1.0, layer_factors={"head": 3})
    ] == [1, 3, 0]
    rising = [g["weight_decay"] for g in param_groups(Recurrent(), 1.0, layer_factors="increasing")]
    np.testing.assert_allclose(rising, [10**-0.5, 1, 10**0.5, 0])


def test_audit_finds_each_fault():
    module = cnn()
    assert not audit(module, optim.AdamW(param_groups(module, 0.1))).faults
    assert "BatchNorm" in audit(module).notes[0]
    assert (
        "1.bias, 2.weight, 2.bias, 5.bias"
        in audit(module, optim.AdamW(module.parameters())).faults[0]
    )
    assert "never trained: 5.weight" in audit(module, optim.Adam(module[:3].parameters())).faults[0]
    optimizer = optim.Adam(param_groups(module, 0))
    regularize(module, optimizer, "l1", 0.1)
    assert penalised(module, optimizer) == ["1.weight", "5.weight"]
    optimizer.param_groups[0]["weight_decay"] = 0.1
    assert "Double decay" in str(audit(module, optimizer))
    assert "lost to rounding" in str(
        audit(module.to(torch.bfloat16), optim.AdamW(param_groups(module, 0.1)))
    )


def test_jax_is_never_loaded():
    code = "import sys, hooke.torch; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_audit_finds_decay_on_sparse_gradients():
    table = nn.Embedding(5, 3, sparse=True)
    optimizer = optim.SGD(param_groups(table, 0.1, embeddings=True))
    assert "sparse gradients" in audit(table, optimizer, embeddings=True).faults[0]


@pytest.mark.parametrize(
    "kind", [optim.AdamW, optim.Muon, optim.Adafactor, optim.Adam, optim.Adagrad]
)
def test_decoupled_decay_is_told_from_coupled(kind):
    weight = nn.Parameter(torch.full((2, 2), 3.0))
    optimizer = kind([weight], lr=0.1, weight_decay=0.5)
    weight.grad = torch.full((2, 2), 0.0 if kind is not optim.Adafactor else 1e-30)
    optimizer.step()
    shrank_directly = torch.allclose(weight, torch.tensor(3 * (1 - 0.1 * 0.5)))
    assert is_decoupled(optimizer, optimizer.defaults) == shrank_directly


def test_a_parametrised_tensor_decays_only_when_it_is_named():
    module = mlp()
    nn.utils.parametrizations.spectral_norm(module[0])
    with pytest.raises(ValueError, match="parametrisation"):
        param_groups(module, 0.1)
    assert len(param_groups(module, 0.1, include="*.original")[0]["params"]) == 2
