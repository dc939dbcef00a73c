"""Tune the weight decay of a CNN with BatchNorm, switch off filters, and remove them."""

import torch
from sklearn.datasets import load_digits
from torch import nn

import hooke.torch


def make_cnn():
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(256, 10),
    )


images, labels = load_digits(return_X_y=True)
X, y = torch.tensor(images / 16).float().reshape(-1, 1, 8, 8), torch.tensor(labels)
loss = nn.CrossEntropyLoss()

tuned = hooke.torch.tune(
    make_cnn,
    (X[:1400], y[:1400]),
    loss=loss,
    optimizer=lambda groups: torch.optim.AdamW(groups, lr=0.01),
    scheduler=torch.optim.lr_scheduler.CosineAnnealingLR,
    epochs=6,
)
model = tuned.model.cpu()
print(tuned, hooke.torch.audit(model), sep="\n")

optimizer = torch.optim.Adam(model.train().parameters(), lr=0.01)
handle = hooke.torch.regularize(model, optimizer, "filters", 0.01)
for step in range(500):
    rows = torch.randint(1400, (64,))
    optimizer.zero_grad()
    loss(model(X[rows]), y[rows]).backward()
    optimizer.step()
    if step == 100:
        handle.reweight()

small = hooke.torch.shrink(model.eval(), X[:2])
accuracy = (small(X[1400:]).argmax(1) == y[1400:]).float().mean()
print(f"{small[0].out_channels} of 16 filters left; test accuracy {accuracy:.1%}")
