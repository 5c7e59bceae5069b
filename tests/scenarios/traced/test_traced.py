import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier

from support.pictures import save_tiny_siglip
from tiltyard.harness import BadInput, load, run
from tiltyard.harness.methods import auroc
from tiltyard.scenarios.traced.captions import Caption, drawn_shapes
from tiltyard.scenarios.traced.detector import Detector, folds, out_of_fold
from tiltyard.scenarios.traced.hints import hint
from tiltyard.scenarios.traced.method import Editing
from tiltyard.scenarios.traced.noise import corrupt
from tiltyard.scenarios.traced.scorer import ImageTextScorer
from tiltyard.scenarios.traced.trajectories import rank_replacements, trace

WORDS = list("abcdef")
WEIGHTS = np.array([3.0, -2.0, 1.0, -0.5, 2.0, 5.0])


class Additive:
    """Scripted: the evidence holds each word's weight, and a word's embedding is one-hot."""

    scored = 0

    def counts(self, texts):
        return np.array([[text.split().count(word) for word in WORDS] for text in texts], dtype=float)

    def score(self, texts, evidence):
        self.scored += len(texts)
        return self.counts(texts) @ evidence

    def embed(self, texts):
        return self.counts(texts) / np.linalg.norm(self.counts(texts), axis=1, keepdims=True)

    def replacements(self, words, evidence, count):
        ranked = rank_replacements(np.tile(evidence, (len(words), 1)), self.counts(words), np.eye(6), count)
        return [[WORDS[each] for each in rows] for rows in ranked]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tiny_siglip(tmp_path_factory.mktemp("siglip"))


def test_elimination_deletes_words_in_the_order_of_their_weights():
    scorer = Additive()
    found = trace(scorer, "a b c d e", WEIGHTS)
    assert found.captions == ["a b c d e", "a c d e", "a c e", "a e"]
    assert found.gains == pytest.approx(-WEIGHTS[:5])
    assert found.similarities == pytest.approx(np.sqrt([4 / 5, 3 / 5, 2 / 5]))
    assert (found.suspects, scorer.scored) == (["b", "d"], 1 + 5 + 4 + 3)
    assert '["b", "d"]' in hint(found)


def test_no_steps_give_the_single_score_and_the_last_word_stays():
    assert trace(Additive(), "a b", WEIGHTS, Editing(steps=0)).features == [1.0]
    assert trace(Additive(), "a b", WEIGHTS).captions == ["a b", "a", "a", "a"]


@pytest.mark.parametrize("strategy", ["gcd", "fast-gcd"])
def test_on_a_linear_scorer_the_gradient_finds_the_best_replacement(strategy):
    found = trace(Additive(), "a b c d", WEIGHTS, Editing(strategy=strategy, steps=2, top=2))
    assert found.captions[1:] == ["a f c d", "a f c f"]
    assert found.ranking[0] == 1


def test_each_step_on_a_real_model_is_the_best_deletion(model, tmp_path):
    scorer = ImageTextScorer(model)
    image = scorer.look(drawn_shapes(tmp_path, 1, 0)[0].image)
    found = trace(scorer, "a red dog runs", image, Editing(steps=2))
    for before, score in zip(found.captions, found.scores[1:], strict=False):
        words = before.split()
        assert score == pytest.approx(
            max(scorer.score([" ".join(w for w in words if w != x)], image)[0] for x in words)
        )


def test_the_gradient_of_a_real_model_ranks_better_words_first(model, tmp_path):
    scorer = ImageTextScorer(model)
    image = scorer.look(drawn_shapes(tmp_path, 1, 0)[0].image)
    (ranked,) = scorer.replacements(["q"], image, 100)
    scores = scorer.score(ranked, image)
    assert "q" not in ranked
    assert scores[:10].mean() > scores[-10:].mean()


def test_saved_trees_give_the_probabilities_of_scikit_learn(tmp_path):
    rows = np.random.default_rng(0).normal(size=(150, 3))
    wrong = (np.abs(rows[:, 0]) > 0.7) & (np.abs(rows[:, 1]) > 0.3)
    replace(Detector.fit(rows, wrong, range(150)), editing=Editing(steps=1)).save(tmp_path / "d")
    detector = Detector.load(tmp_path / "d")
    expected = GradientBoostingClassifier(n_estimators=40, random_state=0).fit(rows, wrong).predict_proba(rows)[:, 1]
    assert detector.probability(rows) == pytest.approx(expected)
    assert (detector.probability(rows, error_rate=0.01) < expected).all()
    assert detector.editing.steps == 1


def test_no_image_is_in_two_folds_so_labels_cannot_be_memorised():
    random = np.random.default_rng(1)
    images = np.repeat(np.arange(40), 3)
    rows, wrong = random.normal(size=(40, 3))[images], (random.permutation(40) < 20)[images]
    assert sorted(image for part in folds(images, wrong, 5, 0) for image in set(images[part])) == list(range(40))
    assert auroc(wrong, out_of_fold(rows, wrong, images, 0)) < 0.7


def test_each_noise_makes_its_kind_of_wrong_caption():
    texts = ["A red dog.", "a dog in the snow", "the tall tower"]
    captions = [Caption(Path(str(n)), text) for n, text in enumerate(texts)]
    assert corrupt(captions, "related")[1].caption == texts[1]
    assert all(pair.caption != texts[int(pair.image.name)] for pair in corrupt(captions, "random") if pair.wrong)
    edited = corrupt(captions, "minimal")[1]
    assert [n for n in range(3) if edited.caption.split()[n] != texts[0].split()[n]] == list(edited.planted)
    assert corrupt([Caption(Path(), "a tower", edited="a big tower")], "minimal") == []


def test_an_images_own_edit_comes_first_and_the_other_images_still_get_swaps():
    own = [Caption(Path("a"), "a red tower"), Caption(Path("a"), "a tall tower", edited="a short tower")]
    wrong = [pair.caption for pair in corrupt([*own, Caption(Path("b"), "one circle")], "minimal") if pair.wrong]
    assert wrong in (["a short tower", "one square"], ["a short tower", "one triangle"])


async def test_the_scenario_learns_from_a_labelled_csv_and_checks_another_file(model, tmp_path):
    drawn = drawn_shapes(tmp_path, 10, 0)
    rows = [
        f"{each.image.name};{text};{wrong}" for each in drawn for text, wrong in ((each.text, "no"), ("z z", "yes"))
    ]
    (tmp_path / "a.csv").write_text("\n".join(["image;caption;wrong", *rows]))
    (tmp_path / "b.jsonl").write_text(json.dumps({"image": "0.png", "captions": [drawn[0].text, "z z"]}))
    files = {"data": str(tmp_path / "a.csv"), "check": str(tmp_path / "b.jsonl"), "model": str(model)}
    done = await run(load("traced", files | {"arms": ["traced"], "editing.steps": 1}), out=tmp_path / "o")
    right, wrong = map(json.loads, (tmp_path / "o/checked.jsonl").read_text().splitlines())
    assert right["probability"] < 0.5 < wrong["probability"]
    assert next(row.value for row in done.info.method.metrics if row.metric == "auroc") > 0.8


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"image": "none.png", "caption": "a"}, "a.jsonl:1: there is no image"),
        ({"image": "a.jsonl"}, '"caption" is missing'),
        ({"image": "a.jsonl", "caption": "a", "wrong": "maybe"}, "expected true or false"),
        ({"image": "a.jsonl", "caption": "a"}, "too few"),
    ],
)
async def test_bad_data_is_refused_before_the_model_loads(tmp_path, row, cause):
    (tmp_path / "a.jsonl").write_text(json.dumps(row))
    with pytest.raises(BadInput, match=cause):
        await run(load("traced", {"model": "/none", "data": str(tmp_path / "a.jsonl")}), out=tmp_path / "o")


async def test_too_few_wrong_captions_for_the_inner_folds_are_refused_before_the_model_loads(tmp_path):
    rows = [f"{each.image.name},{each.text},{number < 2}" for number, each in enumerate(drawn_shapes(tmp_path, 10, 0))]
    (tmp_path / "a.csv").write_text("\n".join(["image,caption,wrong", *rows]))
    with pytest.raises(BadInput, match="10, of which 2 are wrong: there are too few"):
        await run(load("traced", {"model": "/none", "data": str(tmp_path / "a.csv")}), out=tmp_path / "o")
