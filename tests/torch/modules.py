"""Small modules of the usual kinds, each with data that it can learn."""

import pytest
import torch
from torch import nn

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NEEDS_GPU)]


def mlp():
    return nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 3))


def cnn():
    return nn.Sequential(
        nn.Unflatten(1, (1, 2, 3)), nn.Conv2d(1, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(),
        nn.Flatten(), nn.Linear(36, 3),
    )  # fmt: skip


class HomeMadeNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.g = nn.Parameter(torch.ones(1, 1, 8))

    def forward(self, x):
        return self.g * x / x.norm(dim=-1, keepdim=True)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(3, 8)
        self.where = nn.Parameter(torch.randn(1, 6, 8))
        self.block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.last = HomeMadeNorm()
        self.head = nn.Linear(8, 3, bias=False)
        self.head.weight = self.tokens.weight

    def forward(self, x):
        return self.head(self.last(self.block(self.tokens((x > 0).long()) + self.where))[:, 0])


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(3, 8, batch_first=True), nn.Linear(8, 3)

    def forward(self, x):
        return self.head(self.lstm(x.reshape(-1, 2, 3))[0][:, -1])


def classes(n_rows=96):
    X = torch.randn(n_rows, 6, generator=torch.Generator().manual_seed(n_rows))
    return X, (X[:, 0] > 0).long()
