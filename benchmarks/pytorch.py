"""hooke.torch: what regularize adds to a step, and tune beside a plain loop and Optuna."""

import itertools
from functools import partial

import numpy as np
import optuna
import torch
from _timing import faster, header, row, run_parts, timed
from joblib.externals.loky import get_reusable_executor
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy

import hooke.torch

STRENGTHS = np.logspace(-4, 2, 13)
BATCH, RATE = 32, 3e-3


def resnet_sized():
    """ResNet-18's convolutions, for 32 × 32 images."""
    widths = [3] + [64] * 5 + [128] * 4 + [256] * 4 + [512] * 4
    layers = []
    for before, after in itertools.pairwise(widths):
        stride = 2 if 3 < before < after else 1
        layers += [
            nn.Conv2d(before, after, 3, stride, 1, bias=False),
            nn.BatchNorm2d(after),
            nn.ReLU(),
        ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10))


def overhead(data):
    header(
        "11M weights, batch 32",
        "Penalty",
        "Plain step, ms",
        "regularize adds",
        "In the loss it adds",
    )
    X, y = torch.randn(32, 3, 32, 32), torch.randint(10, (32,))
    for kind in (
        partial(torch.optim.SGD, lr=0.01, momentum=0.9),
        partial(torch.optim.Adam, lr=1e-3),
    ):
        for penalty, terms in (("l2", torch.square), ("l1", torch.abs)):
            module = resnet_sized()
            optimizer, weights = (
                kind(module.parameters()),
                [p for p in module.parameters() if p.ndim > 1],
            )

            def step(in_loss=False):
                optimizer.zero_grad()
                extra = 1e-6 * sum(terms(w).sum() for w in weights) if in_loss else 0
                (cross_entropy(module(X), y) + extra).backward()
                optimizer.step()

            times = []
            for _ in range(15):  # in turn, so that drift falls on all three alike
                plain, by_hand = timed(step)[0], timed(partial(step, True))[0]
                with hooke.torch.regularize(module, optimizer, penalty, 1e-6):
                    times.append([plain, timed(step)[0] / plain - 1, by_hand / plain - 1])
            plain, ours, by_hand = np.median(times, axis=0)
            row(kind.func.__name__, penalty, 1e3 * plain, f"{ours:.1%}", f"{by_hand:.1%}")


def mlp(n_inputs=64):
    return nn.Sequential(
        nn.Linear(n_inputs, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)
    )


def cnn():
    return nn.Sequential(
        nn.Unflatten(1, (1, 8, 8)), nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(),
        nn.Conv2d(16, 32, 3, 2, 1), nn.BatchNorm2d(32), nn.ReLU(), nn.Flatten(), nn.Linear(512, 10),
    )  # fmt: skip


def transformer():
    layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, batch_first=True)
    return nn.Sequential(
        nn.Unflatten(1, (8, 8)), nn.Linear(8, 32), layer, nn.Flatten(), nn.Linear(256, 10)
    )


def digits(seed):
    """Training and test rows. A fifth of the training labels are random, so decay matters."""
    X, y = map(torch.tensor, load_digits(return_X_y=True))
    generator = torch.Generator().manual_seed(seed)
    order = torch.randperm(len(y), generator=generator)
    X, y = X[order].float() / 8 - 1, y[order]
    y[:1280:5] = torch.randint(10, (256,), generator=generator)
    return (X[:1280], y[:1280]), (X[1280:], y[1280:])


@torch.no_grad()
def error(module, rows):
    return cross_entropy(module.eval()(rows[0]), rows[1]).item()


def plain_run(make, rows, decay, epochs, seed, after_epoch=None):
    torch.manual_seed(seed)
    module = make().to(rows[0].device)
    optimizer = torch.optim.AdamW(hooke.torch.param_groups(module, decay), RATE)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(
        optimizer, epochs * len(rows[1]) // BATCH
    )
    for epoch in range(epochs):
        module.train()
        for index in torch.randperm(len(rows[1]), device=rows[0].device).split(BATCH):
            optimizer.zero_grad()
            cross_entropy(module(rows[0][index]), rows[1][index]).backward()
            optimizer.step()
            scheduler.step()
        if after_epoch:
            after_epoch(module, epoch)
    return module


def halves(rows):
    return [part[:1024] for part in rows], [part[1024:] for part in rows]


def by_loop(make, rows, epochs, seed):
    train, validation = halves(rows)
    best = min(
        STRENGTHS, key=lambda decay: error(plain_run(make, train, decay, epochs, seed), validation)
    )
    return plain_run(make, rows, best, epochs, seed)


def by_optuna(make, rows, epochs, seed):
    train, validation = halves(rows)

    def objective(trial):
        def report(module, epoch):
            trial.report(error(module, validation), epoch)
            if trial.should_prune():
                raise optuna.TrialPruned

        decay = trial.suggest_float("decay", STRENGTHS[0], STRENGTHS[-1], log=True)
        return error(plain_run(make, train, decay, epochs, seed, report), validation)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=seed), pruner=optuna.pruners.MedianPruner()
    )
    study.optimize(objective, n_trials=len(STRENGTHS))
    return plain_run(make, rows, study.best_params["decay"], epochs, seed)


def by_hooke(make, rows, epochs, seed, device="cpu", **arguments):
    get_reusable_executor().shutdown()  # each search pays for starting its workers
    return hooke.torch.tune(
        make,
        rows,
        cross_entropy,
        partial(torch.optim.AdamW, lr=RATE),
        epochs,
        BATCH,
        [(range(1024), range(1024, 1280))],
        scheduler=torch.optim.lr_scheduler.CosineAnnealingLR,
        random_state=seed,
        device=device,
        verbose=False,
        **arguments,
    ).model


def search(data):
    header(
        "Module", "Loop, s", "Optuna, s", "tune, s", "Faster", "Test loss: loop", "Optuna", "tune"
    )
    for make in (mlp, cnn, transformer):
        results = []
        for seed in range(3):
            rows, test = digits(seed)
            runs = [
                timed(partial(method, make, rows, 40, seed))
                for method in (by_loop, by_optuna, by_hooke)
            ]
            results.append([(seconds, error(module, test)) for seconds, module in runs])
        (seconds, losses), spreads = (
            np.mean(results, axis=0).T,
            np.std(results, axis=0, ddof=1)[:, 1],
        )
        errors = [
            f"{loss:.3f} ± {spread:.3f}" for loss, spread in zip(losses, spreads, strict=True)
        ]
        row(make.__name__, *seconds, faster(min(seconds[:2]), seconds[2]), *errors)


def gpu(data):
    if not torch.cuda.is_available():
        print("\nPyTorch sees no GPU, so the GPU path of tune was not measured.")
        return
    header("13 strengths on the GPU", "Eager loop, s", "tune, s", "Faster")
    X, y = (part.cuda() for part in digits(0)[0])
    for name, make, rows in (("MLP", partial(mlp, 50), (X[:, :50], y)), ("CNN", cnn, (X, y))):
        theirs = timed(partial(by_loop, make, rows, 200, 0))[0]
        own = timed(partial(by_hooke, make, rows, 200, 0, "cuda", strengths=STRENGTHS), 2)[0]
        row(name, theirs, own, faster(theirs, own))


if __name__ == "__main__":
    run_parts(__doc__, overhead, search, gpu)
