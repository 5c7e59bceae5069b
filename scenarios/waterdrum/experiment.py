"""The four actions of the scenario."""

from collections.abc import Iterator, Mapping

from ...harness import MethodContext, MethodResult, Metric
from ...harness.methods import Gallery, Stages, exact, mean_of
from ...harness.training import load_language_model, load_tokenizer, seed_everything
from .benchmark import benchmark
from .inputs import Inputs
from .method import WaterDrum
from .probe import Probe, draw_residues, evidence_of, is_muted, probe, read, retained_loss, score_row
from .residue import MAX_P_VALUE
from .sets import Text, rewritten, save_texts, texts_of
from .unlearning import Learner
from .watermark import Evidence, Watermark


def run(settings: WaterDrum, context: MethodContext) -> MethodResult:
    actions = {"benchmark": benchmark, "watermark": _watermark, "verify": _verify, "measure": _measure}
    if settings.action != "benchmark" and settings.seeds > 1:
        raise settings.where("seeds").error("only a benchmark runs over several seeds.")
    return actions[settings.action](settings, Inputs(settings, context.out), context)


def _watermark(settings: WaterDrum, inputs: Inputs, context: MethodContext) -> MethodResult:
    if settings.rewrite != "paraphrase":
        raise settings.where("rewrite").error(
            "`continue` throws away all but each text's opening. Add: --set rewrite=paraphrase --set writer=CHAT_MODEL"
        )
    inputs.check_writer()
    writer, similarity, watermarks = inputs.writer(), inputs.similarity, inputs.watermarks()
    stages = Stages(settings, context.out)

    def rewrite(owner: str, own: list[str]) -> list[str]:
        number = inputs.owners.index(owner)
        context.progress("marking", number, len(inputs.owners))
        seed_everything(settings.seed)
        return stages.keep(
            f"owner {number}, seed {settings.seed}",
            list[str],
            lambda _: writer.paraphrase(own, watermarks[owner], similarity, settings.candidates),
        )

    marked = rewritten(inputs.texts, rewrite)
    save_texts(context.out / "marked.jsonl", marked)
    result = _verified(marked, watermarks, context)
    if similarity:
        for owner in inputs.owners:
            kept = similarity(texts_of(inputs.texts, owner), texts_of(marked, owner))
            result.metrics.append(mean_of(owner, "similarity", kept))
    result.artifacts["watermarked texts"] = "marked.jsonl"
    result.notes.append(
        "Read the paraphrases before you train on them. Keep the key file: nothing else holds the keys."
    )
    return result


def _verify(settings: WaterDrum, inputs: Inputs, context: MethodContext) -> MethodResult:
    return _verified(inputs.texts, inputs.watermarks(), context)


def _verified(texts: list[Text], watermarks: Mapping[str, Watermark], context: MethodContext) -> MethodResult:
    evidence = {owner: watermark.verify(texts_of(texts, owner)) for owner, watermark in watermarks.items()}
    metrics = [row for owner, each in evidence.items() for row in _scores(owner, each)]
    gallery = Gallery(context.out)
    gallery.compare("scores", "Each owner's texts under that owner's key. Unmarked text scores 0.", metrics, ["score"])
    absent = [owner for owner, each in evidence.items() if each.p_value > MAX_P_VALUE]
    notes = [f'The texts of "{owner}" cannot be told from unmarked ones, by this key and writer.' for owner in absent]
    return MethodResult(metrics=metrics, figures=gallery.figures, notes=notes)


def _measure(settings: WaterDrum, inputs: Inputs, context: MethodContext) -> MethodResult:
    if settings.unlearned is None:
        raise settings.where("action").error("name the model after unlearning: --set unlearned=FOLDER")
    forget, watermarks = inputs.forgotten(), inputs.watermarks()
    load_tokenizer(settings.unlearned, settings.where("unlearned"))
    metrics, notes, before = [], [], None
    for done, (arm, key) in enumerate({"original": "model", "unlearned": "unlearned"}.items()):
        context.progress("asking the models", done, 2)
        found = _ask(settings, inputs, key, Stages(settings, context.out, ["forget"]))
        after = evidence_of(found, inputs.texts, watermarks)
        reading = read(arm, before := before or after, after, forget)
        metrics += [*reading.rows, *_scores(arm, after[forget]), retained_loss(arm, found, inputs.texts, forget)]
        if arm == "unlearned":
            metrics += [row.model_copy(update={"metric": f"residue of {row.metric}"}) for row in reading.by_owner]
            notes = [_finding(forget, before[forget], after[forget], reading.rows[0]), *reading.notes]
    gallery = Gallery(context.out)
    draw_residues(gallery, metrics)
    return MethodResult(metrics=metrics, figures=gallery.figures, notes=notes)


def _ask(settings: WaterDrum, inputs: Inputs, key: str, stages: Stages) -> Probe:
    def work(_: object) -> Probe:
        model, tokenizer = load_language_model(getattr(settings, key), settings.torch_device(), settings.where(key))
        learner = Learner(model, tokenizer, settings.batch_size, settings.seed)
        return probe(learner, inputs.texts, inputs.tokenizer, settings)

    return stages.keep(f"{key}, seed {settings.seed}", Probe, work)


def _scores(arm: str, evidence: Evidence) -> Iterator[Metric]:
    yield score_row(arm, evidence)
    yield exact(arm, "p_value", evidence.p_value, len(evidence.sums))
    yield mean_of(arm, "tokens_scored", evidence.lengths)


def _finding(forget: str, before: Evidence, after: Evidence, row: Metric) -> str:
    if after.p_value < 0.05 or row.low > 0:
        return f'The unlearned model STILL SHOWS the watermark of "{forget}" (p = {after.p_value:.2g}).'
    if is_muted(before, after):
        return f'INCONCLUSIVE: the unlearned model gave too little text to show whether "{forget}" is forgotten.'
    return (
        f'No watermark of "{forget}" was found after unlearning, though a residue of up to {max(row.high, 0):.2f} '
        "would fit these texts. That is evidence of forgetting, and no proof of deletion."
    )
