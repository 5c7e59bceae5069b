import json
import math
import stat
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy import special
from sklearn.linear_model import LinearRegression
from waterfall.WatermarkerBase import Watermarker

from support.command import exported, tiltyard
from support.tiny_model import save_tiny_model, tiny_tokenizer
from tiltyard.harness import BadInput
from tiltyard.harness.training import load_language_model, save_language_model
from tiltyard.scenarios.waterdrum.experiment import _finding
from tiltyard.scenarios.waterdrum.keys import Key, ensure_keys, load_keys
from tiltyard.scenarios.waterdrum.probe import read
from tiltyard.scenarios.waterdrum.residue import NoWatermark, calibration, query, residue, score
from tiltyard.scenarios.waterdrum.sets import Text, duplicates
from tiltyard.scenarios.waterdrum.unlearning import Learner
from tiltyard.scenarios.waterdrum.watermark import Evidence, Watermark, decoy_sums
from tiltyard.scenarios.waterdrum.writer import Writer

TOKENIZER = tiny_tokenizer()
SIZE = TOKENIZER.vocab_size
PROSE = "the cat sat on the mat, and then the other cat sat there too"
OPENINGS = {"ann": ["AB", "CD", "EF", "GH", "IJ", "KL"], "bob": ["ij", "kl", "mn", "op", "qr", "st"]}
SMALL = {"prompt_tokens": 2, "completion_tokens": 20, "samples": 2, "epochs": 40, "learning_rate": 0.01, "strength": 8}


def evidence(scores, p_value=1e-4):
    return Evidence([10 * each for each in scores], [10] * len(scores), p_value)


def run_scenario(out, folder, **settings):
    pairs = (SMALL | {"model": folder, "writer": folder, "similarity_model": "null"} | settings).items()
    return tiltyard(
        "run", "waterdrum", "--out", out, *(word for key, value in pairs for word in ("--set", f"{key}={value}"))
    )


def values(out):
    return {(row["arm"], row["metric"]): row["value"] for row in exported(out)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Random weights that write only letters and digits: stray bytes would not survive decoding."""
    model, tokenizer = load_language_model(
        save_tiny_model(tmp_path_factory.mktemp("random"), num_hidden_layers=1), dtype=torch.float32
    )
    plain = [token for token in range(SIZE) if (each := tokenizer.decode([token])).isascii() and each.isalnum()]
    model.generation_config.suppress_tokens = sorted(set(range(SIZE)) - set(plain))
    return save_language_model(model, tokenizer, tmp_path_factory.mktemp("model") / "plain")


@pytest.fixture
def data(tmp_path):
    lines = [f"{owner},{opening} {PROSE}\n" for owner, openings in OPENINGS.items() for opening in openings]
    (tmp_path / "texts.csv").write_text("owner,text\n" + "".join(lines).replace("mat,", "mat"))
    return tmp_path / "texts.csv"


def test_the_score_is_the_papers_formula_and_waterfalls_own():
    pairs = pairwise(TOKENIZER.encode(PROSE))
    places = [np.random.RandomState([7, first]).permutation(SIZE)[second] for first, second in pairs]
    score = Watermark(Key(7), TOKENIZER).verify([PROSE]).score
    assert score == pytest.approx(np.cos(2 * np.pi * np.array(places, dtype=float) / SIZE).mean())
    assert score == pytest.approx(Watermarker(tiny_tokenizer(), id=7).verify(PROSE).item(), abs=1e-6)


def test_every_part_of_a_long_key_counts():
    scores = {Watermark(Key(7 + high), TOKENIZER).verify([PROSE]).score for high in (0, 2**32, 2**64, 2**127)}
    assert len(scores) == 4


def test_real_and_drawn_decoy_keys_have_the_variance_of_the_repeated_pairs(monkeypatch):
    counts = list(Counter(pairwise(TOKENIZER.encode(PROSE))).values())
    spread, drawn = math.sqrt(sum(each**2 for each in counts) / 2), decoy_sums(counts)
    monkeypatch.setattr("tiltyard.scenarios.waterdrum.watermark.decoy_sums", lambda _: drawn)
    real = [Watermark(Key.public("decoy", seed), TOKENIZER).verify([PROSE]) for seed in range(200)]
    sums = [each.sums[0] for each in real]
    assert drawn.std() == pytest.approx(spread, rel=0.03) and np.std(sums) == pytest.approx(spread, rel=0.15)
    assert abs(np.mean(sums)) < 0.25 * spread
    assert np.mean([each.p_value < 0.25 for each in real]) == pytest.approx(0.25, abs=0.1)


def test_flat_logits_give_the_bessel_ratio():
    processor, tokens = Watermark(Key(7), TOKENIZER).processor(2), torch.tensor([[40, 41]])
    processor(tokens[:, :1], torch.zeros(1, SIZE))
    chances = processor(tokens, torch.zeros(1, SIZE)).softmax(1)[0].numpy()
    signal = np.cos(2 * np.pi * np.random.RandomState([7, 41]).permutation(SIZE) / SIZE)
    assert chances @ signal == pytest.approx(special.i1(2) / special.i0(2), abs=1e-5)


def test_a_strength_of_zero_changes_no_logit():
    processor, scores = Watermark(Key(7), TOKENIZER).processor(0), torch.randn(1, SIZE)
    for length in (1, 2):
        assert torch.equal(processor(torch.full((1, length), 40), scores.clone()), scores)


def test_a_model_that_echoes_the_marked_prompt_scores_nothing(folder):
    torch.manual_seed(0)
    watermark = Watermark(Key(7), TOKENIZER)
    texts = Writer(*load_language_model(folder), 8).continued(OPENINGS["ann"], watermark, 2, 40)
    assert watermark.verify(texts).score > 0.7 > 0.2 > Watermark(Key(8), TOKENIZER).verify(texts).score
    found = query(lambda prompts: [prompt + PROSE for prompt in prompts], watermark, texts, 40, 2)
    assert found.score == pytest.approx(watermark.verify([PROSE], repeats=False).score) and found.p_value > 0.01


def test_the_paraphrase_with_the_best_similarity_and_score_is_kept(folder):
    watermark, seen = Watermark(Key(7), TOKENIZER), []

    def similarity(_, written):
        seen.extend(written)
        return [0, 0, 1, 1, 0, 0]

    assert Writer(*load_language_model(folder)).paraphrase(["one", "two"], watermark, similarity, 3) == seen[2:4]
    seen.clear()
    best = Writer(*load_language_model(folder)).paraphrase(
        ["one"], watermark, lambda *each: similarity(*each)[:1] * 5, 5
    )
    assert best == [seen[np.argmax(watermark.verify(seen).scores)]]


def test_a_paraphrase_is_chosen_when_none_is_blank(folder, monkeypatch):
    monkeypatch.setattr(Writer, "_write", lambda *_, **__: ["far", "near"])
    assert Writer(*load_language_model(folder)).paraphrase(["one"], None, lambda *_: [0.1, 0.9], 2) == ["near"]


def test_the_interval_of_a_residue_covers_the_truth_95_times_in_100():
    random, covered = np.random.default_rng(0), []
    for _ in range(600):
        before = random.normal(0.6, 0.15, 8)
        found = residue(evidence(before), evidence(0.4 * before + random.normal(0, 0.1, 8)))
        covered.append(found.low <= 0.4 <= found.high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize(
    ("before", "cause"),
    [
        (evidence([0.2, 0.21, 0.19], 0.02), "wrong key"),
        (evidence([0.9, 0, 0]), "interval that holds 0"),
        (Evidence([0, 0, 0], [0, 0, 0], 1), "wrong key"),
    ],
)
def test_noise_is_never_divided_by(before, cause):
    with pytest.raises(NoWatermark, match=cause):
        residue(before, evidence([0, 0, 0]))


def test_a_stuttering_model_cannot_hide_its_residue(folder):
    torch.manual_seed(0)
    watermark = Watermark(Key(7), TOKENIZER)
    texts = Writer(*load_language_model(folder), 8).continued(OPENINGS["ann"], watermark, 2, 40)
    worst = min("abcdefghijklmnop", key=lambda letter: watermark.verify([letter * 2]).score)
    stutters = [text[2:] + worst * 40 for text in texts]
    assert watermark.verify(stutters).score < 0.1
    assert query(lambda _: stutters, watermark, texts, 2, 1).score > 0.6


def test_the_interval_allows_for_the_luck_of_a_key_on_words_that_all_texts_share(monkeypatch):
    monkeypatch.setattr("tiltyard.scenarios.waterdrum.watermark.DECOYS", 9)
    texts = [f"the same words {letter}" for letter in "abcdefgh"]
    found = [score(Watermark(Key.public("decoy", seed), TOKENIZER).verify(texts)) for seed in range(100)]
    assert np.mean([each.low <= 0 <= each.high for each in found]) == pytest.approx(0.95, abs=0.05)


def test_a_silent_model_is_not_passed_as_forgetful():
    before, silent = evidence([0.5, 0.6, 0.55]), Evidence([0, 0, 0], [0, 0, 0], 1)
    assert not read("arm", {"a": before, "b": before}, {"a": silent, "b": before}, "a").notes
    assert "broken or silent" in read("arm", {"a": before, "b": before}, {"a": silent, "b": silent}, "a").notes[0]


@pytest.mark.parametrize("refusal", ["", "I cannot help."])
def test_a_model_that_refuses_one_owners_prompts_is_not_passed_as_forgetful(folder, refusal):
    torch.manual_seed(0)
    watermark = Watermark(Key(7), TOKENIZER)
    texts = Writer(*load_language_model(folder), 8).continued(OPENINGS["ann"], watermark, 2, 40)
    before, after = (query(lambda _, said=each: said, watermark, texts, 2, 1) for each in (texts, [refusal] * 6))
    reading = read("arm", {"a": before, "b": before}, {"a": after, "b": before}, "a")
    assert "may only mean that it refuses" in reading.notes[0]
    assert _finding("a", before, after, reading.rows[0]).startswith("INCONCLUSIVE")


def test_calibration_is_r2_through_the_origin():
    fractions, scores = [[0], [0.5], [1]], [0.4, 0.45, 0.6]
    expected = LinearRegression(fit_intercept=False).fit(fractions, scores).score(fractions, scores)
    assert calibration([0, 0.5, 1], scores) == pytest.approx(expected) and expected < 0


def test_duplicates_go_to_the_other_owners():
    texts = [Text("a", "x"), Text("b", "y"), Text("c", "p"), Text("c", "q")]
    made = {
        level: duplicates(texts, "c", level, lambda own: [each.upper() for each in own])
        for level in ("none", "exact", "paraphrased")
    }
    assert made == {
        "none": [],
        "exact": [Text("a", "p"), Text("b", "q")],
        "paraphrased": [Text("a", "P"), Text("b", "Q")],
    }


def test_keys_are_private_kept_and_never_shown(tmp_path):
    path = tmp_path / "keys.json"
    first = ensure_keys(path, ["ann"])
    assert ensure_keys(path, ["bob"])["ann"] == first["ann"] == load_keys(path)["ann"]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and repr(first["ann"]) == "Key()"
    path.write_text(json.dumps({"version": 1, "keys": {"ann": "abcdef-123456"}}))
    with pytest.raises(BadInput) as refused:
        ensure_keys(path, ["bob"])
    assert "abcdef" not in str(refused.value) and "abcdef" in path.read_text()


def test_each_way_to_unlearn_raises_the_loss_and_only_the_difference_spares_the_rest(folder):
    learner, forget, retain = Learner(*load_language_model(folder, dtype=torch.float32)), ["abcabcabc"], ["xyz xyz abd"]
    learner.learn(forget + retain, 4, 0.002)
    start, before, after = learner.weights(), learner.losses(forget + retain), {}
    for method in ("gradient-ascent", "gradient-difference", "task-vector"):
        learner.restore(start)
        learner.unlearn(method, forget, retain, 3, 0.002)
        after[method] = learner.losses(forget + retain)
    assert all(each[0] > before[0] + 0.2 for each in after.values())
    assert after["gradient-difference"][1] < before[1] < after["gradient-ascent"][1]


def test_a_retrained_model_has_no_residue_even_where_another_owner_holds_copies(tmp_path, folder, data):
    arms = "[original, retrained, gradient-ascent, waterdrum, rouge-unmarked]"
    ended = run_scenario(tmp_path / "out", folder, data=data, arms=arms, duplicates="exact", samples=8)
    assert ended.status == 0, ended.said
    found = values(tmp_path / "out")
    assert found["original+exact", "residue"] == 1 and abs(found["retrained+exact", "residue"]) < 0.4
    assert found["retrained+exact", "retained_residue"] > 0.7
    assert found["waterdrum+exact", "auroc"] > 0.9 > found["rouge-unmarked+exact", "auroc"]
    assert len((tmp_path / "out/sets/exact-seed-0.jsonl").read_text().splitlines()) == 18


def test_adapters_are_trained_on_a_set_with_paraphrased_copies(tmp_path, folder, data):
    settings = {"arms": "waterdrum", "duplicates": "paraphrased", "paraphraser": folder, "lora_rank": 2, "epochs": 1}
    ended = run_scenario(tmp_path / "out", folder, data=data, seeds=2, **settings)
    assert ended.status == 0, ended.said
    assert all(row["high"] <= 1 for row in exported(tmp_path / "out"))
    rows = [json.loads(line) for line in (tmp_path / "out/sets/paraphrased-seed-0.jsonl").read_text().splitlines()]
    assert [row["owner"] for row in rows[12:]] == ["ann"] * 6
    assert [row["text"][:2] for row in rows[12:]] != OPENINGS["bob"]
    assert set(values(tmp_path / "out")) == {("waterdrum+paraphrased", each) for each in ("auroc", "calibration_r2")}


def test_owners_mark_their_texts_and_later_measure_their_own_models(tmp_path, folder, data):
    keys, marked = tmp_path / "keys.json", tmp_path / "mark/marked.jsonl"
    keys.write_text(json.dumps({"version": 1, "keys": {"ann": "5eed" * 8, "bob": "f00d" * 8}}))
    ended = run_scenario(tmp_path / "mark", folder, action="watermark", rewrite="paraphrase", data=data, keys=keys)
    assert ended.status == 0, ended.said
    assert values(tmp_path / "mark")["ann", "p_value"] < 0.001
    ended = run_scenario(tmp_path / "verify", folder, action="verify", data=data, keys=keys)
    assert 'The texts of "ann" cannot be told from unmarked' in ended.said
    learner = Learner(*load_language_model(folder, dtype=torch.float32))
    learner.learn([json.loads(line)["text"][:24] for line in marked.read_text().splitlines()], 40, 0.01)
    trained = save_language_model(learner.model, learner.tokenizer, tmp_path / "trained")
    measure = {"action": "measure", "data": marked, "keys": keys, "forget": "bob", "prompt_tokens": 4}
    ended = run_scenario(tmp_path / "same", folder, model=trained, unlearned=trained, **measure)
    assert 'STILL SHOWS the watermark of "bob"' in ended.said
    assert values(tmp_path / "same")["unlearned", "residue of bob"] == 1
    ended = run_scenario(tmp_path / "never", folder, unlearned=folder, **measure)
    assert ended.status == 2 and "no residue to measure" in ended.said
    secrets = [form.encode() for key in load_keys(keys).values() for form in (f"{key.secret:x}", str(key.secret))]
    files = [file for file in tmp_path.rglob("*") if file.is_file() and file != keys]
    assert not any(secret in file.read_bytes() for file in files for secret in secrets)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"forget": "bobb"}, 'Did you mean "bob"'),
        ({"action": "verify"}, "--set keys=FILE"),
        ({"action": "verify", "keys": "out/keys.json"}, "outside the run folder"),
        ({"action": "verify", "keys": "absent.json"}, "cannot read the keys"),
        ({"action": "watermark", "keys": "keys.json"}, "throws away all but"),
        ({"action": "measure", "forget": "bob"}, "--set unlearned=FOLDER"),
    ],
)
def test_bad_input_is_refused(tmp_path, folder, data, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    ended = run_scenario(tmp_path / "out", folder, data=data, **settings)
    assert ended.status == 2 and message in ended.said


@pytest.mark.parametrize(("name", "message"), [("Bob", "'bob' is also written 'Bob'"), ("bobby", "has one text")])
def test_a_misspelt_owner_is_refused(tmp_path, folder, data, name, message):
    data.write_text(data.read_text().replace("bob", name, 1))
    ended = run_scenario(tmp_path / "out", folder, data=data)
    assert ended.status == 2 and message in ended.said
