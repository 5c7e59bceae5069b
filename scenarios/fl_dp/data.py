"""The rows that the scenario names, split among clients."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import binom
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import HashingVectorizer

from ...harness._core import Block
from ...harness.methods import read_arrays
from ...harness.scenario import names, number, read_rows, text
from ...harness.text import counted
from .federations import Client
from .method import FlDp

_TEST_SHARE = 0.2
_TOO_UNLIKELY = 1e-6


@dataclass(frozen=True)
class Table:
    inputs: np.ndarray
    labels: np.ndarray
    clients: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Table":
        return Table(self.inputs[rows], self.labels[rows], None if self.clients is None else self.clients[rows])


class Data:
    def __init__(self, settings: FlDp) -> None:
        self._settings = settings
        self.is_public = settings.public_data or settings.data is None
        self._train, self._test = _tables(settings)
        if self._test is None and self.is_public:
            order = np.random.default_rng(0).permutation(len(self._train.labels))
            held_out, rest = np.split(order, [max(1, int(len(order) * _TEST_SHARE))])
            self._train, self._test = self._train.take(rest), self._train.take(held_out)
        self._found = set(self._train.labels.tolist())
        # By length first, so that whole numbers keep their order.
        self.classes: list[str] = sorted(set(settings.classes) or self._found, key=lambda name: (len(name), name))
        self.has_clients = self._train.clients is not None
        self._check_training()
        if self._test is not None:
            self._check_test(self._test)
        if not self.is_public:
            self._check_release()

    @property
    def unused_classes(self) -> list[str]:
        return [name for name in self.classes if name not in self._found]

    def clients(self, seed: int, device: torch.device) -> list[Client]:
        table, random, count = self._train, np.random.default_rng(seed), self._settings.clients
        if table.clients is not None:
            members = [np.flatnonzero(table.clients == name) for name in np.unique(table.clients)]
        elif self.is_public:
            members = _skewed(self._numbers(table), count, self._settings.SKEW, random)
        else:
            # Dealing by label would let one changed record move many others.
            members = np.array_split(random.permutation(len(table.labels)), count)
        return [self._tensors(table.take(rows), device) for rows in members]

    def test(self, device: torch.device) -> Client | None:
        return self._test and self._tensors(self._test, device)

    def _numbers(self, table: Table) -> np.ndarray:
        numbers = {name: place for place, name in enumerate(self.classes)}
        return np.array([numbers[name] for name in table.labels])

    def _tensors(self, table: Table, device: torch.device) -> Client:
        labels = self._numbers(table)
        return torch.tensor(table.inputs, dtype=torch.float32, device=device), torch.tensor(labels, device=device)

    def _check_training(self) -> None:
        settings, train = self._settings, self._train
        if unknown := sorted(self._found - set(self.classes)):
            raise settings.where("classes").error(
                f'a training row has the class "{unknown[0]}". Add that here if it is public, or else relabel the row.'
            )
        if len(self.classes) < 2:
            raise settings.where("data").error("the training rows need at least two classes.")
        if not self.has_clients and len(train.labels) < settings.clients:
            raise settings.where("clients").error(f"{len(train.labels)} rows cannot fill {settings.clients} clients.")
        if settings.delta * len(train.labels) >= 1:
            raise settings.where("delta").error(f"set this well below one over the {len(train.labels)} rows.")

    def _check_test(self, test: Table) -> None:
        settings, train = self._settings, self._train
        origin = settings.where("data" if settings.test_data is None else "test_data")
        if test.inputs.shape[1:] != train.inputs.shape[1:]:
            raise origin.error(f"a test row has shape {test.inputs.shape[1:]}, not {train.inputs.shape[1:]}.")
        if unknown := sorted(set(test.labels.tolist()) - set(self.classes)):
            raise origin.error(f'a test row has the class "{unknown[0]}", which is not one of the model\'s classes.')
        trained, tested = _keys(train), _keys(test)
        if Counter(trained) == Counter(tested):
            raise origin.error("the test rows are the training rows. Hold out others, or give no test rows.")
        if not self.is_public and (copies := _copies(trained, tested)):
            raise origin.error(
                f"the private training data also holds {counted(len(copies), 'test row')}, starting with number "
                f"{copies[0] + 1}, and test accuracy gets no noise. Test on rows that are public, or give none."
            )

    def _check_release(self) -> None:
        settings = self._settings
        if settings.unit == "client" and not self.has_clients:
            raise settings.where("unit").error(
                "the data names no clients, so epsilon would be for made-up ones and protect no real one. Name their "
                'column with --set client_column=NAME (in an npz file, add the array "client"), or use unit=record.'
            )
        if not settings.classes:
            raise settings.where("data").error(
                "the model publishes its classes, so they cannot be read from private rows. List every class that a "
                'row could have with --set "classes=[A, B]". If the data is public, use --set public_data=true.'
            )


def _keys(table: Table) -> list[bytes]:
    """As the model gets them, so that a row is the same in every kind of file."""
    return [row.tobytes() for row in table.inputs.astype(np.float32)]


def _copies(trained: list[bytes], tested: list[bytes]) -> list[int]:
    """Return the places of the test rows that are also training rows, unless chance explains them.

    With few and coarse columns, strangers have equal rows. A fresh row then meets a training row about as often as a
    training row meets another.
    """
    counts = Counter(trained)
    places = [place for place, row in enumerate(tested) if row in counts]
    chance = sum(counts[row] > 1 for row in trained) / len(trained)
    return places if binom.sf(len(places) - 1, len(tested), chance) < _TOO_UNLIKELY else []


def _tables(settings: FlDp) -> tuple[Table, Table | None]:
    if settings.data is None:
        inputs, labels = load_digits(return_X_y=True)
        train, test = Table(np.asarray(inputs) / 16, _classes(np.asarray(labels))), None
    else:
        train, test = _read(settings, "data")
    if settings.test_data is None:
        return train, test
    return train, _read(settings, "test_data")[0]


def _read(settings: FlDp, key: str) -> tuple[Table, Table | None]:
    path, origin = settings.path(key), settings.where(key)
    if path.suffix.lower() != ".npz":
        return _from_rows(settings, key), None
    arrays = {name.removesuffix("_train"): each for name, each in read_arrays(path, named_at=origin).items()}

    def table(x: str, y: str, clients: np.ndarray | None = None) -> Table:
        if x not in arrays or y not in arrays:
            raise origin.error(f'{path} needs the arrays "{x}" and "{y}", and holds: {", ".join(arrays)}.')
        inputs, labels = arrays[x], arrays[y]
        if inputs.dtype.kind not in "biuf" or inputs.ndim < 2 or not inputs.size:
            raise origin.error(f'"{x}" of {path} must hold a row of numbers for each record.')
        if any(each is not None and each.shape != inputs.shape[:1] for each in (labels, clients)):
            raise origin.error(f'{path} needs one label, and one client if any, for each row of "{x}".')
        if labels.dtype.kind == "f" and (labels % 1).any():
            raise origin.error(f'"{y}" of {path} holds fractions, and must hold classes.')
        return Table(inputs / 255 if inputs.dtype == np.uint8 else inputs, _classes(labels), clients)

    return table("x", "y", arrays.get("client")), table("x_test", "y_test") if "x_test" in arrays else None


def _classes(labels: np.ndarray) -> np.ndarray:
    return (labels.astype(int) if labels.dtype.kind in "biuf" else labels).astype(str)


def _from_rows(settings: FlDp, key: str) -> Table:
    columns, client = settings.feature_columns, settings.client_column
    optional = [client] if columns else [client, settings.text_column]
    rows = read_rows(settings.path(key), [settings.label_column, *columns], optional, settings.where(key))
    inputs = np.array([[number(row, each) for each in columns] for row in rows]) if columns else _hashed(settings, rows)
    clients = names(rows, client)
    if (any(clients) or "client_column" in settings.model_fields_set) and not all(clients) and key == "data":
        raise rows[clients.index("")].origin.error(f'"{client}" is missing or empty.')
    return Table(inputs, np.array(names(rows, settings.label_column)), np.array(clients) if all(clients) else None)


def _hashed(settings: FlDp, rows: list[Block]) -> np.ndarray:
    """Hashing has no vocabulary, which would give away the words of private texts."""
    texts = [text(row, settings.text_column).strip() for row in rows]
    if not all(texts):
        raise rows[texts.index("")].origin.error(
            f'"{settings.text_column}" is missing or empty. Name the column of text with text_column, or those of '
            'numbers with --set "feature_columns=[A, B]".'
        )
    hasher = HashingVectorizer(n_features=settings.TEXT_FEATURES, stop_words="english")
    return hasher.transform(texts).toarray()  # pyright: ignore


def _skewed(labels: np.ndarray, clients: int, skew: float, random: np.random.Generator) -> list[np.ndarray]:
    """Deal equal shares. Each client draws classes from its own Dirichlet mix, among those that have rows left."""
    left = [random.permutation(np.flatnonzero(labels == each)).tolist() for each in range(labels.max() + 1)]
    mixes = random.dirichlet([skew] * len(left), clients) + 1e-12
    members: list[list[int]] = [[] for _ in range(clients)]
    for turn in range(len(labels)):
        chances = mixes[turn % clients] * [bool(rows) for rows in left]
        members[turn % clients].append(left[random.choice(len(left), p=chances / chances.sum())].pop())
    return [np.array(each) for each in members]
