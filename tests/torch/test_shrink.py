"""A smaller module with the same outputs."""

import copy
import pickle

import pytest
import torch
from torch import nn, optim
from torch.nn.utils import parametrizations, prune

from hooke.torch import regularize, shrink
from tests.torch.modules import DEVICES, Recurrent, Transformer, classes, cnn, mlp
from tests.torch.test_regularize import run


def size(module):
    return sum(tensor.numel() for tensor in module.parameters())


@torch.no_grad()
def kill(layer, units):
    layer.weight[units] = 0


def with_statistics(module):
    """BatchNorm's defaults would send a dead filter to zero, and hide any fault in the folding."""
    for layer in module.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            nn.init.normal_(layer.running_mean, std=0.1)
            nn.init.uniform_(layer.bias, 0.5, 1)
    return module.eval()


def shrunk(module, example, *others):
    """The smaller module, once it has matched on inputs that `shrink` never saw."""
    before = copy.deepcopy(module.state_dict())
    small = shrink(module, example)
    assert all(map(torch.equal, module.state_dict().values(), before.values(), strict=True))
    with torch.no_grad():
        for inputs in (3 * torch.randn(50, *example.shape[1:]).to(example), *others):
            tolerance = 1e-2 if example.is_cuda else 2e-5
            torch.testing.assert_close(small(inputs), module(inputs), rtol=1e-4, atol=tolerance)
    return small


@pytest.mark.parametrize(
    ("make", "penalty"),
    [
        (mlp, "inputs"),
        (mlp, "units"),
        (cnn, "filters"),
        (Transformer, "units"),
        (Recurrent, "units"),
    ],
)
def test_what_a_penalty_switched_off_is_removed(make, penalty):
    module = make()
    optimizer = optim.Adam(module.parameters(), 0.03)
    handle = regularize(module, optimizer, penalty, 0.02)
    run(module, optimizer, 40)
    handle.reweight()
    run(module, optimizer, 60)
    small = shrunk(module.eval(), classes()[0][:1])
    assert size(small) < 0.85 * size(module) or make is Recurrent
    assert make is not Transformer or small.head.weight is small.tokens.weight


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Sigmoid, nn.GELU, lambda: nn.BatchNorm1d(8)])
@pytest.mark.parametrize("bias", [True, False])
def test_a_dead_units_bias_is_folded_into_the_next_layer(activation, bias):
    module = nn.Sequential(
        nn.Linear(4, 8), activation(), nn.Dropout(), nn.Linear(8, 8, bias), activation(),
        nn.Linear(8, 2, bias),
    )  # fmt: skip
    kill(module[0], [1, 2, 5])
    kill(module[3], [0, 7])
    small = shrunk(with_statistics(module), torch.zeros(1, 4))
    assert [small[k].weight.shape for k in (0, 3, 5)] == [(5, 4), (6, 5), (2, 6)]


def test_a_unit_that_is_only_inactive_on_the_example_stays():
    module = nn.Sequential(nn.Linear(1, 3), nn.ReLU(), nn.Linear(3, 1))
    module[0].load_state_dict(
        {"weight": torch.tensor([[1.0], [1], [0]]), "bias": torch.tensor([0, -50.0, 1])}
    )
    assert shrunk(module, torch.zeros(1, 1), torch.tensor([[99.0]]))[0].out_features == 2


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
        self.block = nn.Sequential(
            nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU(inplace=True),
            nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8),
        )  # fmt: skip
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        x = self.stem(x)
        return self.head((x + self.block(x)).relu().mean((2, 3)))


@pytest.mark.parametrize("device", DEVICES)
def test_residual_blocks_with_padding_stay_exact_at_any_image_size(device):
    module = with_statistics(Residual()).to(device)
    kill(module.block[0], [0, 1, 2])
    kill(module.block[1], [3])  # a gain of zero is enough
    kill(module.stem[0], [0, 1, 2, 3])
    kill(module.block[3], [1, 2, 3, 5, 6])
    small = shrunk(module, torch.randn(1, 3, 6, 6).to(device), torch.randn(2, 3, 9, 4).to(device))
    # Of the four dead filters inside the block, and the three dead on both paths, one each stays.
    assert small.block[0].weight.shape[:2] == (5, 6)
    assert small.block[3].weight.shape[:2] == (3, 5)
    assert small.head.in_features == 6
    inputs = torch.randn(2, 3, 5, 5).to(device)
    for other in (
        pickle.loads(pickle.dumps(small)),
        shrink(small, inputs),
        torch.export.export(small, (inputs,)).module(),
    ):
        torch.testing.assert_close(other(inputs), small(inputs))


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Conv1d(2, 4, 1), nn.Conv1d(2, 6, 1)
        self.depthwise = nn.Conv1d(10, 10, 3, padding=1, groups=10)
        self.up, self.head = nn.ConvTranspose1d(10, 4, 3, 2), nn.Linear(4 * 11, 2)

    def forward(self, x):
        x = self.depthwise(torch.cat([self.left(x), self.right(x)], 1).tanh()).tanh()
        return self.head(self.up(x).tanh().flatten(1))


def test_concatenated_depthwise_transposed_and_flattened_channels():
    module = Branches()
    kill(module.depthwise, [0, 1, 5, 6, 7])
    kill(module.left, [3])  # its constant becomes a pattern in the padded layer, so it must stay
    module.up.weight.data[:, 2] = 0
    small = shrunk(module, torch.randn(1, 2, 5))
    assert (small.left.out_channels, small.right.out_channels) == (3, 4)
    assert small.head.in_features == 3 * 11


@pytest.mark.parametrize(
    "mixer", [nn.LayerNorm(8), nn.GroupNorm(2, 8), nn.Softmax(1), nn.RMSNorm(8)]
)
def test_units_that_a_normalisation_counts_keep_their_place(mixer):
    module = nn.Sequential(nn.Linear(4, 8), mixer, nn.Linear(8, 2))
    kill(module[0], [0, 1, 2, 3])
    assert size(shrunk(module, torch.randn(2, 4))) < size(module)


def test_dead_inputs_are_skipped_and_the_caller_still_passes_them():
    for layer, example in (
        (nn.Linear(5, 3), torch.ones(1, 5)),
        (nn.Conv1d(5, 3, 2), torch.ones(1, 5, 4)),
    ):
        layer.weight.data[:, [0, 3]] = 0
        assert shrunk(layer, example).kept_inputs.tolist() == [1, 2, 4]


def test_modes_frozen_tensors_and_the_originals_weight_norm_are_kept():
    module = nn.Sequential(
        parametrizations.weight_norm(nn.Linear(4, 8)), nn.Tanh(), nn.Linear(8, 2)
    )
    module[0].parametrizations.weight.original0.data[:] = 0
    module[2].requires_grad_(False)
    small = shrunk(module, torch.ones(1, 4))
    assert small[0].out_features == 1
    assert small.training
    assert [tensor.requires_grad for tensor in small.parameters()] == [True, True, False, False]


@pytest.mark.parametrize("norm_first", [False, True])
def test_pytorchs_transformer_keeps_its_fast_path(norm_first):
    layer = nn.TransformerEncoderLayer(8, 2, 32, batch_first=True, norm_first=norm_first)
    module = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False).eval()
    kill(module.layers[0].linear1, range(20))
    kill(module.layers[1].linear1, range(5))
    kill(module.layers[1].linear2, range(4))
    small = shrunk(module, torch.randn(1, 3, 8), torch.randn(2, 7, 8))
    assert [layer.linear2.in_features for layer in small.layers] == [12, 27]


@pytest.mark.parametrize(
    ("kind", "dead"),
    [("Bert", "intermediate.dense"), ("GPT2", "mlp.c_fc"), ("Llama", "mlp.up_proj")],
)
def test_hugging_face_feed_forward_blocks(kind, dead):
    transformers = pytest.importorskip("transformers")
    sizes = {
        "hidden_size": 8,
        "intermediate_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    config = getattr(transformers, f"{kind}Config")(vocab_size=9, initializer_range=0.5, **sizes)
    module = transformers.AutoModel.from_config(config).eval()
    for name, layer in module.named_modules():
        if name.endswith(dead):
            (layer.weight.data.T if kind == "GPT2" else layer.weight.data)[:20] = 0
            if layer.bias is not None:
                nn.init.normal_(layer.bias)
    small = shrink(module, {"input_ids": torch.tensor([[1, 2, 3]])})
    assert size(module) - size(small) == 2 * 20 * (3 * 8 if kind == "Llama" else 2 * 8 + 1)
    tokens = torch.randint(9, (4, 6))
    torch.testing.assert_close(small(tokens)[0], module(tokens)[0])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("how", ["weight_norm", "spectral_norm", "prune"])
def test_weights_that_a_hook_computes_are_worked_out(how):
    module = mlp().eval()
    if how == "weight_norm":
        nn.utils.weight_norm(module[0]).weight_g.data[::2] = 0
    elif how == "spectral_norm":
        nn.utils.spectral_norm(module[0]).weight_orig.data[::2] = 0
    else:
        prune.ln_structured(module[0], "weight", amount=0.5, n=2, dim=0)
    assert shrunk(module, torch.randn(2, 6))[0].out_features == 8
