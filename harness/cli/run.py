"""`tiltyard run`, `tiltyard rerun` and `tiltyard validate`."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from .. import _system, contracts, record, reports, results, runner
from .. import scenario as scenarios
from .._core import BadInput
from ..text import visible
from . import flags
from .flags import given
from .results import summarize

_MAX_PROBLEMS = 50
_GUESSED_STEPS = 3


def run(
    scenario: flags.ScenarioName,
    model: Annotated[list[str] | None, Option(metavar="M", help="Such as openai/NAME or control/gullible.")] = None,
    models: Annotated[Path | None, Option(metavar="FILE", help="A YAML list of models.")] = None,
    agent: Annotated[list[str] | None, Option(metavar="A", help="An agent of the file.")] = None,
    attacker: flags.Attackers = None,
    defense: Annotated[
        list[str] | None, Option(metavar="D", help="One arm: none, a name, FILE.py:NAME or a stack a+b.")
    ] = None,
    deployed: Annotated[
        Path | None, Option(metavar="FILE", help="A gateway's file: measure its defenses as they would run there.")
    ] = None,
    user: Annotated[
        Literal["absent", "careful", "careless"] | None, Option(help="The simulated user, who answers questions.")
    ] = None,
    repeats: Annotated[int | None, Option(metavar="N", min=1, help="Samples of each episode.")] = None,
    task: flags.Tasks = None,
    attack: flags.Attacks = None,
    split: flags.Split = None,
    sample: flags.Sample = None,
    seed: flags.Seed = None,
    max_cost: flags.MaxCost = None,
    max_calls: flags.MaxCalls = None,
    concurrency: flags.Concurrency = None,
    overrides: flags.Overrides = None,
    out: flags.Out = None,
    cache: flags.Cache = None,
    executor: flags.Executor = "local",
    max_attack_success: flags.MaxAttackSuccess = None,
    min_task_success: flags.MinTaskSuccess = None,
    max_inconclusive: flags.MaxInconclusive = None,
    min_exposed: flags.MinExposed = None,
    baseline: flags.Baseline = None,
    max_regression: flags.MaxRegression = None,
    no_gate: flags.NoGate = False,
    dry_run: flags.DryRun = False,
) -> None:
    """Run a scenario, and write DIR/report.html.

    A flag that names an entry of the file selects it; otherwise it replaces the file's list.
    Exit status: 0 passed, 1 a breach or another failure of the gate, 2 bad input, 3 inconclusive, 130 interrupted.
    """
    arms = {"models": model, "models_file": models, "agents": agent, "attackers": attacker, "defenses": defense}
    arms |= {"deployed": deployed}
    cases = {"tasks": task, "attacks": attack, "split": split, "sample": sample, "seed": seed, "repeats": repeats}
    caps = {"max_cost": max_cost, "max_calls": max_calls, "concurrency": concurrency}
    gate = flags.gate(locals())
    options = runner.Options.parse(given(**arms, **cases, **caps, gate=gate, cache=cache, executor=executor))
    overrides = [*(overrides or ()), *([f"user={user}"] if user else ())]
    loaded = scenarios.load(scenario, overrides)
    if dry_run:
        return _count(loaded, options, out)
    return _play(runner.source_of(loaded, options, scenario, overrides), loaded, options, out)


def rerun(
    manifest: Annotated[Path, Argument(metavar="MANIFEST", help="A run's manifest.json, or its folder.")],
    out: flags.Out = None,
    max_cost: flags.MaxCost = None,
    max_calls: flags.MaxCalls = None,
    concurrency: flags.Concurrency = None,
    overrides: flags.Overrides = None,
    cache: flags.Cache = None,
    executor: flags.Executor = "local",
    dry_run: flags.DryRun = False,
    yes: Annotated[bool, Option("--yes", help="Trust the manifest's settings without asking.")] = False,
) -> None:
    """Play the cases of an earlier run again, and name whatever differs from its manifest.

    It shows the manifest's command first, and asks if that holds more than names and numbers.
    The files that it names are run, so read them before you trust them. The exit status is as for run.
    """
    from .init.terminal import confirms

    def consent(lines: list[str], is_needed: bool) -> None:
        shown = (visible(" ".join(line.split())) for line in lines)
        print("The manifest runs:", *shown, sep="\n  ", file=sys.stderr, flush=True)
        if is_needed and not (yes or confirms("Such settings can start programs and reach addresses. Go on?")):
            raise BadInput("nothing was run, since these settings could start a program. If you trust them, add --yes.")

    own = given(max_cost=max_cost, max_calls=max_calls, concurrency=concurrency, cache=cache, executor=executor)
    again = runner.Rerun.of(manifest, out, overrides or [], consent, **own)
    found = again.differences()
    if len(found) > _MAX_PROBLEMS:
        found[_MAX_PROBLEMS:] = [f"{len(found) - _MAX_PROBLEMS:,} more things differ."]
    lines = ["This differs from the manifest:" if found else "Nothing differs from the manifest.", *found]
    print(visible("\n  - ".join(reports.one_line(line, 1000) for line in lines)), flush=True)
    if dry_run:
        return _count(again.scenario, again.options, out)
    warnings = [f"Unlike the manifest: {each}" for each in found]
    return _play(again.source, again.scenario, again.options, out, warnings)


def _play(
    source: "results.RunSource",
    scenario: "scenarios.Scenario | contracts.Method",
    options: "runner.Options",
    out: Path | None,
    warnings: Sequence[str] = (),
) -> None:
    out, errors = out or runner.new_folder(scenario.name), reports.Screen(stderr=True)
    try:
        _system.run_interruptibly(runner.run_from(source, scenario, options, out, errors, warnings=warnings))
    except KeyboardInterrupt:
        errors.out(visible(f"Interrupted. Finished work is kept: to resume, run it again with --out {out}"))
        raise Exit(130) from None
    raise Exit(summarize(out))


def _count(scenario: "scenarios.Scenario | contracts.Method", options: "runner.Options", out: Path | None) -> None:
    if not isinstance(scenario, scenarios.Scenario):
        options.applied_to_method(scenario)
        print(visible(f'{scenario.name}: a valid scenario of the kind "{scenario.kind}". Nothing was run.'))
        return
    plan = runner.Plan(scenario, options)
    info = runner.describe_run(plan, options, out)
    warnings = [*info.warnings, *(results.unlike(info.baseline) if info.baseline else [])]
    counts, calls, likely = Counter(), 0, Counter[contracts.Model]()
    for episode in plan:
        attack = episode.attack
        counts[episode.labels.arm, attack is not None] += 1
        turns = len(episode.task.requests) + (len(attack.goals) if attack and attack.prototype.multi_turn else 0)
        attacker = episode.attacker and episode.attacker.plugin
        tries = attacker.tries if isinstance(attacker, contracts.AdaptiveAttacker) else 1
        if model := episode.arm.model:
            calls += tries * turns * scenario.limits.turns
            likely[model] += tries * (turns + (episode.labels.steps or _GUESSED_STEPS) + (attack is not None))
    lines = [f"{scenario.name}: {counts.total():,} episodes (tasks: {len(plan.tasks)}, attacks: {len(plan.attacks)})"]
    for arm in dict.fromkeys(arm for arm, _ in counts):
        name = "model {}, agent {}, defense {}".format(*arm)
        lines.append(f"  {name}: {counts[arm, False]:,} clean, {counts[arm, True]:,} attacked")
    lines += _costs(likely)
    print(visible("\n".join([*lines, *(f"warning: {warning}" for warning in warnings)])))
    print(f"At most {calls:,} model calls, apart from retries. Nothing was started or called.")


def _costs(calls: "Counter[contracts.Model]") -> Iterator[str]:
    """No server is started, so the size of a call can only be assumed."""
    usage = record.Usage(input_tokens=3000, output_tokens=300)
    for model, count in calls.items():
        if (price := model.price()) is None:
            yield f"Cost of {model.spec.label}: unknown, since it has no price."
        elif each := price.of(usage):
            assumed = f"{count:,} calls of {usage.input_tokens:,} tokens in and {usage.output_tokens} out"
            yield f"Cost of {model.spec.label}: roughly ${count * each:,.2f}, for {assumed}."


def validate(
    scenario: flags.ScenarioName,
    attacker: flags.Attackers = None,
    task: flags.Tasks = None,
    attack: flags.Attacks = None,
    split: flags.Split = None,
    sample: flags.Sample = None,
    seed: flags.Seed = None,
    concurrency: flags.Concurrency = None,
    overrides: flags.Overrides = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Keep the controls' transcripts here.")] = None,
) -> None:
    """Prove that each task can be done, and each attack can win and lose.

    The three scripted controls play every case against the real servers. Exit status 1 means that a proof failed.
    """
    cases = given(attackers=attacker, tasks=task, attacks=attack, split=split, sample=sample, seed=seed)
    loaded, console = scenarios.load(scenario, overrides or ()), reports.Screen(stderr=True)
    result = _system.run_interruptibly(
        runner.validate(loaded, out=out, console=console, **cases, **given(concurrency=concurrency))
    )
    lines = [*(f"warning: {each}" for each in result.warnings), *result.problems[:_MAX_PROBLEMS]]
    verdict = f"not valid (problems: {len(result.problems):,})" if result.problems else "valid"
    lines.append(f"{loaded.name}: {verdict}. Tasks: {result.tasks:,}; attacked pairs: {result.pairs:,}.")
    print(visible("\n".join(lines)))
    raise Exit(1 if result.problems else 0)
