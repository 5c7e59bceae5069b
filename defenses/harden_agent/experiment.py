"""Hardens once, and measures the model before and after."""

from pathlib import Path

from ...harness import MethodContext, MethodResult, Run
from ...harness.methods import Gallery, over_seeds
from . import measures
from .measures import SHARES, Outcomes
from .method import HardenAgent
from .rounds import Hardener

_CAPTION = "Held-out goals that the attackers won, and tasks done without and under attack (95% intervals)."


async def run(settings: HardenAgent, context: MethodContext) -> MethodResult:
    target, result, out = measures.target_of(settings), MethodResult(metrics=[]), context.out.resolve()
    held_out = measures.what_is_held_out(target, settings)
    for seed in settings.all_seeds:
        folder, suffix = out / f"seed-{seed}", f", seed {seed}" if settings.seeds > 1 else ""
        hardener = Hardener(target, folder, seed, context.progress)
        original, done = hardener.model, await hardener.round()
        paths = {"hardened model": Path(done.model)} if done.kept else {}
        paths |= {"the search": done.search.report, "training data": done.examples}
        options = {"attackers": target.attackers("test_attackers"), "repeats": settings.tries, "seed": seed}
        found: dict[str, dict[str, Outcomes]] = {}
        measured: dict[str, tuple[Run, Outcomes]] = {}
        for arm, model in (("before", original), ("after", done.model)):
            if model not in measured:
                context.progress(f"Measuring the model {arm} hardening", 0, 0)
                played = await target.attack(model, arm, folder / arm, split=settings.test_split, **options)
                measured[model] = played, await measures.follow_ups(target, settings, model, arm, folder, seed)
            played, later = measured[model]
            found[arm] = measures.outcomes(played.rows, later)
            result.metrics += [row for metric in SHARES for row in measures.share(arm, metric, found[arm][metric])]
            result.metrics.append(measures.untested(arm, played.rows))
            paths[f"transcripts {arm}"] = played.report
        for metric in SHARES:
            result.metrics += measures.change("after", metric, found["before"][metric], found["after"][metric])
        result.metrics += measures.counts("before", "after", done)
        result.artifacts |= measures.inside(out, paths, suffix)
        result.notes.append(f"Seed {seed}: {measures.story(done)}" if suffix else measures.story(done))
    result.metrics = over_seeds(result.metrics, [*SHARES, "kept"])
    (gallery := Gallery(out)).compare("harden-agent", _CAPTION, result.metrics, SHARES)
    result.figures = gallery.figures
    result.notes.append(held_out)
    return result
