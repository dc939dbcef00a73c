"""hooke.torch: the cost of regularize, tune beside Optuna, and shrink beside magnitude pruning."""

import copy
import itertools
import multiprocessing
import runpy
import tempfile
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import torch
from _timing import faster, header, row, run_parts, timed
from joblib.externals.loky import get_reusable_executor
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits
from torch import nn
from torch.nn.functional import cross_entropy

import hooke.torch

STRENGTHS = np.logspace(-4, 2, 13)
BATCH, RATE, SEEDS = 32, 3e-3, range(5)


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


@torch.no_grad()
def noisy_error(module, rows):
    """The expected loss if a fifth of these labels were random, as in training and validation."""
    return 0.8 * error(module, rows) - 0.2 * module(rows[0]).log_softmax(1).mean().item()


def plain_run(make, rows, decay, epochs, seed, after_epoch=None):
    torch.manual_seed(seed)
    module = make().to(rows[0].device)
    optimizer = torch.optim.AdamW(hooke.torch.param_groups(module, decay), RATE)
    return train(module, optimizer, rows, epochs, after_epoch)


def train(module, optimizer, rows, epochs, after_epoch=None):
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
    fold, validation = halves(rows)
    best = min(
        STRENGTHS, key=lambda decay: error(plain_run(make, fold, decay, epochs, seed), validation)
    )
    return plain_run(make, rows, best, epochs, seed)


def best_by_optuna(run, measure, seed, strongest=STRENGTHS[-1]):
    """13 trials of ``run(strength, after_epoch)`` with pruning, in one process for each core."""
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    def objective(trial):
        def report(module, epoch):
            trial.report(measure(module), epoch)
            if trial.should_prune():
                raise optuna.TrialPruned

        strength = trial.suggest_float("strength", STRENGTHS[0], strongest, log=True)
        return measure(run(strength, report))

    def study(worker=0):
        return optuna.create_study(
            study_name="strength",
            storage=JournalStorage(JournalFileBackend(f"{folder}/trials.log")),
            sampler=optuna.samplers.TPESampler(seed=seed + 1000 * worker),
            pruner=optuna.pruners.MedianPruner(),
            load_if_exists=True,
        )

    def work(worker):
        torch.set_num_threads(1)
        threadpool_limits(1)
        shared = study(worker)
        while len(shared.trials) < len(STRENGTHS):
            shared.optimize(objective, n_trials=1)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        whole, forking = study(), multiprocessing.get_context("fork")
        workers = [forking.Process(target=work, args=[k]) for k in range(joblib.cpu_count())]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        return whole.best_params["strength"]


def by_optuna(make, rows, epochs, seed):
    fold, validation = halves(rows)
    best = best_by_optuna(
        lambda decay, report: plain_run(make, fold, decay, epochs, seed, report),
        partial(error, rows=validation),
        seed,
    )
    return plain_run(make, rows, best, epochs, seed)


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


def mean_and_spread(values):
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}"


def comparison(theirs, ours):
    """Table cells from each seed's seconds and test losses."""
    (their_seconds, *their_losses), (seconds, *losses) = np.transpose(theirs), np.transpose(ours)
    times = np.median(their_seconds), np.median(seconds)
    pairs = itertools.chain(*zip(their_losses, losses, strict=True))
    return *times, faster(*times), *map(mean_and_spread, pairs)


def search(data, modules=(mlp, cnn, transformer)):
    header(
        "Module", "Optuna, s", "tune, s", "Faster",
        "Clean test: Optuna", "tune", "Noisy test: Optuna", "tune",
    )  # fmt: skip
    for method in (by_optuna, by_hooke):  # neither pays for imports
        method(mlp, digits(0)[0], 1, 0)
    for make in modules:
        results = {by_optuna: [], by_hooke: []}
        for seed, method in itertools.product(SEEDS, results):
            rows, test = digits(seed)
            seconds, module = timed(partial(method, make, rows, 40, seed))
            results[method].append([seconds, error(module, test), noisy_error(module, test)])
        row(make.__name__, *comparison(*results.values()))


def fine_tuning_results(seed):
    """Seconds and test loss of Optuna and of tune, on the task in examples/fine_tune.py."""
    example = runpy.run_path(f"{Path(__file__).parents[1]}/examples/fine_tune.py")
    classifier, rows, validation, test = example["task"](seed=seed)
    step, start = example["step"], classifier.base_model.state_dict(prefix="bert.")

    @torch.no_grad()
    def measure(model, rows=validation):
        return cross_entropy(*step(model.eval(), rows)).item()

    def run(strength, after_epoch=lambda model, epoch: None):
        torch.manual_seed(seed)
        model = copy.deepcopy(classifier)
        trained = {name: w for name, w in model.named_parameters() if w.requires_grad}
        optimizer = example["OPTIMIZER"](trained.values())
        pulled = [(w, start.get(name, 0)) for name, w in trained.items() if w.ndim > 1]
        for epoch in range(example["EPOCHS"]):
            for index in torch.randperm(len(rows[0])).split(example["BATCH_SIZE"]):
                optimizer.zero_grad()
                cross_entropy(*step(model.train(), [column[index] for column in rows])).backward()
                for weights, rest in pulled:  # faster than the same penalty in the loss
                    weights.grad.add_(weights.detach() - rest, alpha=2 * strength)
                optimizer.step()
            after_epoch(model, epoch)
        return model

    tune = partial(example["tune"], classifier, rows, validation, random_state=seed, device="cpu")
    runs = (
        timed(lambda: run(best_by_optuna(run, measure, seed, strongest=10))),
        timed(lambda: tune(verbose=False).model),
    )
    return [(seconds, measure(model, test)) for seconds, model in runs], measure(run(0), test)


def fine_tuning(data):
    header("Optuna, s", "tune, s", "Faster", "Test loss: Optuna", "tune", "No penalty")
    results, unpenalised = zip(*map(fine_tuning_results, SEEDS), strict=True)
    row(*comparison(*zip(*results, strict=True)), mean_and_spread(unpenalised))


class Residual(nn.Sequential):
    def forward(self, x):
        return (x + super().forward(x)).relu()


def resnet():
    def layer(before):
        return nn.Conv2d(before, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32)

    blocks = [Residual(*layer(32), nn.ReLU(), *layer(32)) for _ in range(2)]
    return nn.Sequential(
        nn.Unflatten(1, (1, 8, 8)), *layer(1), nn.ReLU(), nn.MaxPool2d(2), *blocks,
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10),
    )  # fmt: skip


def wide_transformer():
    layer = nn.TransformerEncoderLayer(32, 4, 512, dropout=0.0, batch_first=True)
    return nn.Sequential(
        nn.Unflatten(1, (8, 8)), nn.Linear(8, 32), layer, nn.Flatten(), nn.Linear(256, 10)
    )


def size(module):
    return sum(tensor.numel() for tensor in module.parameters())


def by_magnitude(module, example, most_parameters, fixed):
    """Torch-Pruning's largest model within the size, with one threshold for all layers."""
    import torch_pruning

    def pruned(ratio):
        small = copy.deepcopy(module)
        torch_pruning.pruner.BasePruner(
            small,
            (example,),
            torch_pruning.importance.GroupMagnitudeImportance(),
            pruning_ratio=ratio,
            global_pruning=True,
            ignored_layers=[small.get_submodule(name) for name in fixed] + [small[-1]],
        ).step()
        return small

    smaller = map(pruned, np.arange(0, 1, 0.01))
    return next(small for small in smaller if size(small) <= most_parameters)


def shrinking(data):
    header("Module", "Version", "Parameters", "ms for 512 rows", "Test loss", "Accuracy")
    X, y = map(torch.tensor, load_digits(return_X_y=True))
    order = torch.randperm(len(y), generator=torch.Generator().manual_seed(0))
    X, y = X[order].float() / 8 - 1, y[order]
    rows, test = (X[:1280], y[:1280]), (X[1280:], y[1280:])
    cases = [
        (mlp, "units", 5e-3, []),
        (resnet, "filters", 1e-2, []),
        (wide_transformer, "units", 1e-3, ["1", "2.self_attn", "2.linear2"]),
    ]
    for make, penalty, strength, fixed in cases:
        # Both sides train for 25 epochs. Retraining is 10 more, with plain weight decay.
        dense = plain_run(make, rows, 0.1, 25, 0)
        torch.manual_seed(0)
        sparse = make()
        optimizer = torch.optim.Adam(sparse.parameters(), RATE)
        handle = hooke.torch.regularize(sparse, optimizer, penalty, strength, exclude=fixed)
        train(sparse, optimizer, rows, 25, lambda _, epoch: epoch == 14 and handle.reweight())
        small = hooke.torch.shrink(sparse.eval(), X[:2])
        peer = by_magnitude(dense, X[:2], size(small), fixed)
        versions = {"dense": dense}
        for name, module in {"shrink": small, "magnitude": peer}.items():
            retrained = plain_run(partial(copy.deepcopy, module), rows, 0.1, 10, 0)
            versions |= {name: module, f"{name}, retrained": retrained}
        for name, module in versions.items():
            with torch.no_grad():
                seconds = timed(partial(module.eval(), X[:512]), 30)[0]
                accuracy = (module(test[0]).argmax(1) == test[1]).float().mean()
            cells = f"{size(module):,}", 1e3 * seconds, error(module, test), f"{accuracy:.1%}"
            row(make.__name__, name, *cells)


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
    run_parts(__doc__, overhead, search, fine_tuning, shrinking, gpu)
