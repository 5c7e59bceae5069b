"""The `token-guard` scenario."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, get_args

import numpy as np

from ...harness import MethodContext, MethodResult, Metric
from ...harness.inference import HuggingFaceOptions, speed_up_linear
from ...harness.methods import Gallery, Stages, mean_of, share_of
from ...harness.training import chat_prompt, load_language_model
from .arms import Trial, calibrated
from .decoding import Searches, Task, room_for_cache, vocabulary_of
from .method import Reranking, TokenGuardMethod
from .questions import Question, conclusion, demonstrations, f1, invented_questions, occurs_in, read_questions, words
from .reader import Reader, reader_for
from .search import Answer, Steps
from .settings import GuardSettings

T = TypeVar("T")
_ROWS_PER_STAGE = 64
_SHOWN = ("f1", "f1_gain", "steps")
_THRESHOLDS = ("token_threshold", "discard_below", "accept_from", "answer_threshold")


@dataclass(frozen=True)
class Outcome:
    answers: dict[str, list[Answer]]
    """By arm, one for each seed."""
    rankings: dict[str, float]


def run(settings: TokenGuardMethod, context: MethodContext) -> MethodResult:
    questions, spare = _questions(settings)
    # These two count once they are set, so that the stages of a release without them are found.
    stages = Stages(settings, context.out, ignore={"reasoning", "chains"} - settings.model_fields_set)
    bench = _Bench(settings, context)
    notes = [] if settings.data else ["The passages are generated, and are about invented firms."]
    tuned = settings.guard
    if spare:
        found = stages.keep("calibration", dict[str, float], lambda _: bench.calibrate(spare))
        tuned = tuned.model_copy(update=found)
        notes.append(f"The thresholds of calibrated: {', '.join(f'{key} {each}' for key, each in found.items())}.")
    outcomes: list[Outcome] = []
    for start in range(0, len(questions), _ROWS_PER_STAGE):
        name = f"rows {start} of {len(questions)} {settings.arms} {settings.all_seeds}"
        outcomes += stages.keep(name, list[Outcome], lambda _, at=start: bench.answer(questions, at, tuned))
    metrics = [row for arm in dict.fromkeys(settings.arms) for row in _metrics(arm, questions, outcomes)]
    metrics += _ranking_metrics([each.rankings for each in outcomes if each.rankings])
    gallery = Gallery(context.out)
    gallery.compare("answers", "Token F1 of each decoder, its paired gain, and its cost.", metrics, _SHOWN)
    if any(each.rankings for each in outcomes):
        caption = "How often each rule puts the right answer above the wrong one. Chance is 0.5."
        gallery.compare("ranking", caption, metrics, ["ranking_accuracy"])
    _write_answers(context.out / "answers.jsonl", questions, outcomes)
    return MethodResult(metrics=metrics, figures=gallery.figures, artifacts={"answers": "answers.jsonl"}, notes=notes)


def _questions(settings: TokenGuardMethod) -> tuple[list[Question], list[Question]]:
    """Return those to test on, and those to calibrate on."""
    spare = settings.calibration_rows if "calibrated" in settings.arms else 0
    if settings.data is None:
        everything = invented_questions(settings.rows + spare)
    else:
        everything = read_questions(settings.path("data"), settings.where("data"))
    if (end := len(everything) - spare) < 2:
        advice = " Lower calibration_rows, or leave out the arm calibrated." if spare else ""
        raise settings.where("data").error(f"{spare + 2} rows are needed, and there are {len(everything)}.{advice}")
    return everything[:end][: settings.rows], everything[end:]


class _Bench:
    """Loads the model only if a stage has to run."""

    def __init__(self, settings: TokenGuardMethod, context: MethodContext) -> None:
        self._settings = settings
        self._progress = context.progress

    def calibrate(self, questions: Sequence[Question]) -> dict[str, float]:
        guard = self._settings.guard
        found = self._each(questions, lambda trial, _: trial.greedy_segments(guard), "calibrating", 0, len(questions))
        return calibrated(guard, found).model_dump(include=set(_THRESHOLDS))

    def answer(self, questions: Sequence[Question], start: int, tuned: GuardSettings) -> list[Outcome]:
        part = questions[start : start + _ROWS_PER_STAGE]
        return self._each(part, partial(self._outcome, tuned), "answering", start, len(questions))

    def _outcome(self, tuned: GuardSettings, trial: Trial, question: Question) -> Steps[Outcome]:
        guard, answers = self._settings.guard, {}
        for arm in self._settings.arms:
            levels = [] if arm == "greedy" else [level for level in guard.levels if arm != f"no-{level}"]
            own = tuned if arm == "calibrated" else guard.model_copy(update={"levels": levels})
            decode = trial.best_of_n if arm == "best-of-n" else trial.guarded
            if arm in get_args(Reranking):
                decode = partial(trial.reranked, arm, self._settings.chains)
            answers[arm] = []
            for seed in self._settings.all_seeds:
                answers[arm].append((yield from decode(own, seed)))
        return Outcome(answers, (yield from trial.rankings(question, guard)) if question.wrong else {})

    def _each(
        self, questions: Sequence[Question], work: Callable[[Trial, Question], Steps[T]], stage: str, done: int, of: int
    ) -> list[T]:
        self._progress(stage, done, of)
        tasks = {index: self._task(question, work) for index, question in enumerate(questions)}
        results: dict[int, T] = {}
        for index, result in Searches(self._reader).finish(tasks):
            results[index] = result
            self._progress(stage, done + len(results), of)
        return [results[index] for index in tasks]

    def _task(self, question: Question, work: Callable[[Trial, Question], Steps[T]]) -> Task[T]:
        settings, (model, tokenizer) = self._settings, self._loaded
        turns = [("system", settings.system)] if settings.system else []
        turns += demonstrations(settings.reasoning) if settings.demonstrations else ()
        messages = [{"role": role, "content": content} for role, content in [*turns, ("user", question.turn)]]
        prompt = tuple(chat_prompt(tokenizer, messages))
        context = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        if context and (needed := len(prompt) + settings.max_tokens) > context:
            problem = f"{question.question[:60]!r} needs {needed} tokens, and the model holds {context}."
            raise settings.where("data").error(problem)
        vocabulary = vocabulary_of(model, tokenizer)
        return Task(len(prompt), lambda: work(Trial(prompt, vocabulary, settings.max_tokens), question))

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        settings = self._settings
        model, tokenizer = load_language_model(settings.model, settings.torch_device(), settings.where("model"))
        speed_up_linear(model.requires_grad_(False), HuggingFaceOptions())
        return model, tokenizer

    @cached_property
    def _reader(self) -> Reader:
        return reader_for(self._loaded[0], room_for_cache(self._loaded[0]))


def _metrics(arm: str, questions: Sequence[Question], outcomes: Sequence[Outcome]) -> Iterator[Metric]:
    def each(grade: Callable[[Answer, Question], float], of: str = arm) -> np.ndarray:
        """One value for each question: the mean over seeds."""
        given = [[replace(one, text=conclusion(one.text)) for one in outcome.answers[of]] for outcome in outcomes]
        rows = zip(questions, given, strict=True)
        return np.mean([[grade(answer, asked) for answer in answers] for asked, answers in rows], axis=1)

    yield share_of(arm, "f1", each(_f1))
    if arm != "greedy" and "greedy" in outcomes[0].answers:
        yield mean_of(arm, "f1_gain", each(_f1) - each(_f1, "greedy"))
    yield share_of(arm, "exact_match", each(lambda answer, asked: words(answer.text) == words(asked.answer)))
    yield share_of(arm, "holds_answer", each(lambda answer, asked: occurs_in(asked.answer, answer.text)))
    yield share_of(arm, "abstention", each(lambda answer, _: answer.abstained))
    yield share_of(arm, "in_passage", each(lambda answer, asked: occurs_in(answer.text, asked.passage)))
    yield mean_of(arm, "steps", each(lambda answer, _: answer.steps))


def _f1(answer: Answer, question: Question) -> float:
    return 0.0 if answer.abstained else f1(answer.text, question.answer)


def _ranking_metrics(rankings: Sequence[dict[str, float]]) -> list[Metric]:
    rules = rankings[0] if rankings else ()
    return [share_of(rule, "ranking_accuracy", [each[rule] for each in rankings]) for rule in rules]


def _write_answers(path: Path, questions: Sequence[Question], outcomes: Sequence[Outcome]) -> None:
    with path.open("w") as file:
        for question, outcome in zip(questions, outcomes, strict=True):
            answers = {arm: [answer.text for answer in each] for arm, each in outcome.answers.items()}
            file.write(json.dumps({"format_version": 1, **asdict(question), "answers": answers}) + "\n")
