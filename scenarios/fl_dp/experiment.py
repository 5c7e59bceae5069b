"""Accounts for a plan, audits the account, and trains."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import nn

from ...harness import MethodContext, MethodResult, Metric, TiltyardError
from ...harness._core import describe, replacing
from ...harness.methods import Gallery, Stages, exact, over_seeds, share_of, user_module
from ...harness.text import counted
from ...harness.training import Noise, save_tensors, seed_everything
from .accountant import Accountant
from .audit import Audit, audit, gap_bounds, gaps
from .data import Data
from .federations import Client, Federation, LinearFederation, ModuleFederation
from .figures import COUNTEREXAMPLE, COUNTEREXAMPLE_NOISE, draw_ablations, draw_bounds, draw_gaps, replanned
from .method import FlDp
from .plan import Plan
from .training import train

_MODEL_FILE = "model.safetensors"


def run(settings: FlDp, context: MethodContext) -> MethodResult:
    data, gallery = Data(settings), Gallery(context.out)
    if settings.seeds > 1 and not data.is_public:
        raise settings.where("seeds").error("each seed would spend the budget again. If the data is public, say so.")
    federation = _federation(settings, data, settings.seed)
    accountant = Accountant(settings, len(federation.clients), federation.facts, settings.unit)
    sigma = settings.noise or accountant.noise_for(settings.epsilon, settings.delta)
    context.progress("auditing", 0, 1)
    audited = _passed_audit(accountant, sigma, settings)
    counter = {
        rounds: _passed_audit(replanned(COUNTEREXAMPLE, rounds=rounds), COUNTEREXAMPLE_NOISE, settings)
        for rounds in (10, 100, 1000)
    }
    draw_bounds(gallery, accountant, sigma, settings.delta, counter)
    draw_ablations(gallery, accountant, sigma)
    metrics = [*_accounts(settings, data, accountant, sigma), *_audit_rows(settings, audited, counter[1000])]
    if data.is_public and isinstance(federation, LinearFederation):
        metrics.append(_check_gaps(gallery, federation, accountant, sigma, len(data.classes)))
    accuracies, artifacts = _train_arms(settings, data, accountant, sigma, context)
    if len(accuracies) > 1:
        gallery.compare("accuracy", "Accuracy of the final model on the held-out rows.", accuracies, ["accuracy"])
    notes = list(_notes(settings, data, accountant, sigma))
    return MethodResult(metrics=metrics + accuracies, figures=gallery.figures, artifacts=artifacts, notes=notes)


def _federation(settings: FlDp, data: Data, seed: int) -> Federation:
    device = settings.torch_device()
    clients = data.clients(seed, device)
    if settings.model == "linear":
        return LinearFederation(clients, len(data.classes))
    origin, blank = settings.where("model"), torch.zeros_like(clients[0][0][:1])
    seed_everything(seed)
    model = user_module(settings.model, origin).to(device)
    try:
        shape = tuple(model(blank).shape)
    except Exception as error:
        raise origin.error(f"the model fails on a row of shape {tuple(blank.shape[1:])}: {describe(error)}") from error
    if shape != (1, len(data.classes)):
        raise origin.error(f"expected one logit for each of {len(data.classes)} classes, not shape {shape[1:]}.")
    return ModuleFederation(model, clients, batch_size=settings.batch_size)


def _passed_audit(accountant: Accountant, sigma: float, settings: FlDp) -> Audit:
    found, claimed = audit(accountant, sigma, settings.audit_trials, settings.seed), accountant.final_model(sigma).mu
    if found.refutes(claimed):
        raise TiltyardError(f"the audit found mu {found.mu:.3g}, above the bound {claimed:.3g}. Nothing is certified.")
    return found


def _check_gaps(gallery: Gallery, federation: Federation, accountant: Accountant, sigma: float, classes: int) -> Metric:
    """The neighbour has wrong labels on one row, or on all the rows, of the smallest client."""
    clients = list(federation.clients)
    smallest = min(range(len(clients)), key=lambda number: len(clients[number][1]))
    inputs, labels = clients[smallest]
    changed = 1 if accountant.unit == "record" else len(labels)
    clients[smallest] = inputs, torch.cat([(labels[:changed] + 1) % classes, labels[changed:]])
    found, limits = gaps(federation, LinearFederation(clients, classes), accountant.plan, sigma), gap_bounds(accountant)
    if (worst := max(gap / limit for gap, limit in zip(found, limits, strict=True))) > 1 + 1e-6:
        raise TiltyardError(f"neighbouring runs drifted {worst:.3g} times as far as allowed. Nothing is certified.")
    draw_gaps(gallery, found, limits)
    return exact("audit", "gap_over_limit", worst)


def _accounts(settings: FlDp, data: Data, accountant: Accountant, sigma: float) -> Iterator[Metric]:
    whole = replace(accountant, unit="client")
    views = {"fl-dp": Accountant.final_model, "composition": Accountant.every_round, "uploads": Accountant.every_upload}
    for arm, view in views.items():
        if arm in settings.arms:
            privacy = view(accountant, sigma)
            yield exact(arm, "epsilon", privacy.epsilon(settings.delta))
            yield exact(arm, "mu", privacy.mu)
            yield exact(arm, "renyi_epsilon_order_2", privacy.renyi(2))
            # A real client's rows lie in all of the made-up ones, so a figure for one of those would flatter.
            if data.has_clients or data.is_public:
                yield exact(arm, "client_epsilon", view(whole, sigma).epsilon(settings.delta))
                yield exact(arm, "client_mu", view(whole, sigma).mu)
            yield exact(arm, "noise_for_target", accountant.noise_for(settings.epsilon, settings.delta, view))
    if "paper-no-guarantee" in settings.arms and (paper := accountant.paper_mu_no_guarantee(sigma)):
        yield exact("paper-no-guarantee", "client_mu_no_guarantee", paper)


def _audit_rows(settings: FlDp, audited: Audit, counter: Audit) -> Iterator[Metric]:
    for arm, found in {"audit": audited, "counterexample": counter}.items():
        low, high = found.interval()
        yield Metric(arm=arm, metric="audited_mu", value=found.mu, low=low, high=high, n=settings.audit_trials)
    yield exact("counterexample", "mu", COUNTEREXAMPLE.final_model(COUNTEREXAMPLE_NOISE).mu)
    paper = COUNTEREXAMPLE.paper_mu_no_guarantee(COUNTEREXAMPLE_NOISE) or 0
    yield exact("counterexample", "client_mu_no_guarantee", paper)


def _train_arms(
    settings: FlDp, data: Data, accountant: Accountant, sigma: float, context: MethodContext
) -> tuple[list[Metric], dict[str, str]]:
    stages, test = Stages(settings, context.out, ["audit_trials", "classes"]), data.test(settings.torch_device())
    noises = {"fl-dp": sigma}
    if data.is_public:
        # At the same epsilon as fl-dp, also where `noise` stands in for the target.
        composed = sigma * accountant.every_round(sigma).mu / accountant.final_model(sigma).mu
        noises |= {"composition-noise": composed, "no-noise": 0}

    def stage(arm: str, seed: int) -> str:
        # Declaring the classes that the rows have changes no model, and training again would spend the budget again.
        return " ".join([f"{arm}-seed-{seed}", *map(repr, data.unused_classes)])

    def work(arm: str, seed: int, folder: Path) -> list[Metric]:
        noise = Noise(zlib.crc32(f"{arm} {seed}".encode()) if data.is_public else None)
        report = partial(context.progress, f"{arm}, seed {seed}")
        model = train(_federation(settings, data, seed), settings, noises[arm], noise, report)
        save_tensors(folder / _MODEL_FILE, "fl-dp model", model.state_dict(), {"classes": data.classes})
        return [_accuracy(arm, model, test)] if test else []

    arms = [arm for arm in noises if arm in settings.arms]
    trials = ((stage(arm, seed), partial(work, arm, seed)) for seed in settings.all_seeds for arm in arms)
    rows = over_seeds([row for name, trial in trials for row in stages.keep(name, list[Metric], trial)], ["accuracy"])
    if "fl-dp" not in arms:
        return rows, {}
    # A stage's name holds a digest of the private file, so what is shared lies elsewhere.
    with replacing(context.out / "release") as release:
        release.mkdir()
        (release / _MODEL_FILE).write_bytes((stages.folder(stage("fl-dp", settings.seed)) / _MODEL_FILE).read_bytes())
        (release / "privacy.json").write_text(_certificate(settings, data, accountant, sigma))
    return rows, {"final model": f"release/{_MODEL_FILE}", "its privacy": "release/privacy.json"}


@torch.no_grad()
def _accuracy(arm: str, model: nn.Module, test: Client) -> Metric:
    guesses = torch.cat([model(inputs).argmax(1) for inputs in test[0].split(256)])
    return share_of(arm, "accuracy", (guesses == test[1]).cpu().numpy())


def _certificate(settings: FlDp, data: Data, accountant: Accountant, sigma: float) -> str:
    privacy = accountant.final_model(sigma)
    certificate = {
        "version": 1,
        "epsilon": None if data.is_public else privacy.epsilon(settings.delta),
        "mu": None if data.is_public else privacy.mu,
        "delta": settings.delta,
        "neighbours": f"one {settings.unit} replaced",
        "covers": "the final model alone",
        "noise": "seeded, so there is no guarantee" if data.is_public else "secret",
        "sigma": sigma,
        "clients": accountant.clients,
        "plan": settings.model_dump(include=set(Plan.model_fields)),
    }
    return json.dumps(certificate, indent=2) + "\n"


def _notes(settings: FlDp, data: Data, accountant: Accountant, sigma: float) -> Iterator[str]:
    yield (
        f"Epsilon is for one {settings.unit} replaced, at delta {settings.delta:g}, with noise {sigma:.4g} on each of "
        f"{accountant.clients} uploads. fl-dp holds for those who see the final model alone. Clients see every "
        "round's average and get composition; a server that sees each upload gets uploads."
    )
    if settings.unit == "record" and (fewest := accountant.loss.records):
        yield f"One record weighs most in the smallest client, so its size sets the bound: {counted(fewest, 'row')}."
    yield "The paper's formula is no guarantee: the counterexample's real runs leak more than it allows."
    if accountant.final_model(sigma).mu >= 0.999 * accountant.every_round(sigma).mu:
        yield (
            "This plan gains nothing over composition. A gain needs rounds that provably contract: the linear model "
            "with weight_decay and a clip of at least 1.4143, or with a shrink that is small enough."
        )
    if data.is_public:
        yield "The noise was seeded, so this model protects nothing. Epsilon is what secret noise would give."
    else:
        yield (
            "The noise was secret. Share only what is under release/, or this report: the stages/ folder is private. "
            "The declared classes, the clients' sizes, the starting weights and the test rows count as public. "
            "Another run on these rows spends the budget again."
        )
    if settings.data is None:
        yield "The rows are scikit-learn's digits. Use your own with --set data=FILE."
    if not data.has_clients:
        yield f"The data names no clients, so its rows were dealt out to {accountant.clients} made-up ones."
