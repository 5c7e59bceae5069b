"""What would make a certificate, a released model or a report say more about private rows than epsilon allows."""

import json
from pathlib import Path

import numpy as np
import pytest

from support.command import exported, tiltyard
from tiltyard.harness import BadInput, load
from tiltyard.harness.training import load_tensors
from tiltyard.scenarios.fl_dp.data import Data

TABLE = ["data=rows.csv", "feature_columns=[age, dose]"]
DECLARED = [*TABLE, "classes=[well, ill]"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("rows.csv", patients(600, seed=0))


def patients(count, seed, doses=10**6):
    random = np.random.default_rng(seed)
    columns = (
        random.integers(20, 80, count),
        random.integers(doses, size=count),
        random.choice(["well", "ill"], count),
    )
    return [f"{age},{dose},{label},site-{age % 3}" for age, dose, label in zip(*columns, strict=True)]


def write(name, lines):
    Path(name).write_text("\n".join(["age,dose,label,site", *lines]))


def read(*settings):
    return Data(load("fl-dp", list(settings)))


def test_whole_clients_are_protected_only_where_the_data_names_them():
    with pytest.raises(BadInput, match=r"names no clients.*--set client_column=NAME"):
        read(*DECLARED, "unit=client")
    assert len(read(*DECLARED, "unit=client", "client_column=site").clients(0, "cpu")) == 3
    assert len(read(*TABLE, "unit=client", "public_data=true").clients(0, "cpu")) == 20


def test_classes_are_never_read_from_private_rows():
    write("rows.csv", [*patients(599, seed=0), "50,1,rare-disease,site-0"])
    with pytest.raises(BadInput, match=r'--set "classes=\[A, B\]"') as refusal:
        read(*TABLE)
    assert "rare-disease" not in str(refusal.value)
    with pytest.raises(BadInput, match='a training row has the class "rare-disease"'):
        read(*DECLARED)
    assert read(*TABLE, "public_data=true").classes == ["ill", "well", "rare-disease"]


@pytest.mark.parametrize("classes", [["0", "1"], ["no", "yes"], ["true", "false"], ["007", "1.50"]])
def test_classes_are_declared_as_the_table_writes_them(classes):
    write("rows.csv", [f"{row},1,{classes[row % 2]},a" for row in range(40)])
    assert set(read(*TABLE, f"classes=[{', '.join(classes)}]").classes) == set(classes)


def test_a_release_names_the_declared_classes_and_no_figure_is_for_a_made_up_client(monkeypatch):
    for name in ("draw_bounds", "draw_ablations"):
        monkeypatch.setattr(f"tiltyard.scenarios.fl_dp.experiment.{name}", lambda *_: None)
    for classes in (["ill", "well"], ["ill", "well", "unseen"]):
        settings = [*TABLE, f"classes={json.dumps(classes)}", "rounds=2", "audit_trials=100"]
        ended = tiltyard("run", "fl-dp", "--out", "out", *(word for each in settings for word in ("--set", each)))
        assert ended.status == 0, ended.said
        weights, saved = load_tensors(Path("out/release/model.safetensors"), "fl-dp model")
        assert (saved["classes"], len(weights["weight"])) == (classes, len(classes))
    metrics = {row["metric"] for row in exported("out")}
    assert "epsilon" in metrics and not {"client_epsilon", "client_mu"} & metrics


@pytest.mark.parametrize(
    ("doses", "copied", "fresh"),
    [(10**6, 600, 0), (10**6, 100, 0), (10**6, 1, 99), (20, 100, 0), (20, 100, 100), (1, 600, 0)],
)
def test_training_rows_are_refused_as_test_rows(doses, copied, fresh):
    write("rows.csv", rows := patients(600, 0, doses))
    write("test.csv", [*patients(fresh, 1, doses), *reversed(rows[:copied])])
    with pytest.raises(BadInput, match=r"test rows are the training rows|training data also holds"):
        read(*DECLARED, "test_data=test.csv")


@pytest.mark.parametrize("doses", [10**6, 100, 20, 1])
def test_held_out_rows_pass_even_where_strangers_have_equal_rows(doses):
    write("rows.csv", patients(600, 0, doses))
    write("test.csv", patients(200, 1, doses))
    assert len(read(*DECLARED, "test_data=test.csv").test("cpu")[1]) == 200


def test_training_rows_are_found_among_an_npz_files_test_rows_in_another_precision():
    x, y = np.random.default_rng(0).normal(size=(50, 3)), np.arange(50) % 2
    np.savez("rows.npz", x=x, y=y, x_test=x[7:12].astype(np.float32), y_test=y[7:12])
    with pytest.raises(BadInput, match="also holds 5 test rows"):
        read("data=rows.npz", "classes=[0, 1]")
