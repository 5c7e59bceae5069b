"""Keys and values in one shared pool: which slot holds each token, and one forward pass over many sequences."""

import heapq
from collections import OrderedDict
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedModel

_NAME = "tiltyard_pooled"
# Reading a slot from memory costs about as much as this many queries attending to it.
_READ_COST = 12
# A longer piece is a prompt, which should not pay for looking at other sequences' slots.
_SHORT_PIECE = 24


@dataclass(eq=False, slots=True)
class PrefixNode:
    """One token, after exactly the tokens on the path to it."""

    token: int
    slot: int
    parent: "PrefixNode | None" = field(repr=False)
    children: dict[int, "PrefixNode"] = field(default_factory=dict, repr=False)
    users: int = 0


class PrefixCache:
    """Sequences hold paths from the root, so a shared prefix is stored once. Unheld tokens stay until room is short."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.held = 0
        self._root = PrefixNode(-1, -1, None)
        self._touched = 0
        self._free: list[int] = []
        # Oldest first. A path is released from its end, so the oldest is always a leaf.
        self._idle: OrderedDict[PrefixNode, None] = OrderedDict()

    @property
    def room(self) -> int:
        return self.capacity - self.held

    def cost(self, tokens: list[int]) -> int:
        """Return how much room it would take to hold `tokens`."""
        node = self._root
        for index, token in enumerate(tokens):
            node = node.children.get(token)
            if node is None or not node.users:
                return len(tokens) - index
        return 0

    def follow(self, path: list[PrefixNode], tokens: list[int]) -> None:
        """Extend `path` by as many of `tokens` as are stored."""
        for token in tokens:
            if (node := self._end(path).children.get(token)) is None:
                return
            self._hold(path, node)

    def extend(self, path: list[PrefixNode], tokens: list[int]) -> None:
        """Extend `path` by all of `tokens`, which must fit. The caller fills their slots."""
        for token in tokens:
            parent = self._end(path)
            if token not in parent.children:
                parent.children[token] = PrefixNode(token, self._take_slot(), parent)
            self._hold(path, parent.children[token])

    def release(self, path: list[PrefixNode], keep: int = 0, *, forget: bool = False) -> None:
        """Shorten `path` to `keep` tokens. With `forget`, the others are not worth storing."""
        while len(path) > keep:
            node = path.pop()
            node.users -= 1
            if node.users:
                continue
            self.held -= 1
            if forget and not node.children:
                heapq.heappush(self._free, _detach(node))
            else:
                self._idle[node] = None

    def _end(self, path: list[PrefixNode]) -> PrefixNode:
        return path[-1] if path else self._root

    def _hold(self, path: list[PrefixNode], node: PrefixNode) -> None:
        if not node.users:
            self._idle.pop(node, None)
            self.held += 1
        node.users += 1
        path.append(node)

    def _take_slot(self) -> int:
        """Lowest first: attention reads whole ranges, so no slot below a used one may be uninitialised."""
        if self._free:
            return heapq.heappop(self._free)
        if self._touched < self.capacity:
            self._touched += 1
            return self._touched - 1
        return _detach(self._idle.popitem(last=False)[0])


def _detach(node: PrefixNode) -> int:
    assert node.parent is not None
    del node.parent.children[node.token]
    return node.slot


@dataclass(frozen=True)
class Piece:
    """The next tokens of one sequence."""

    tokens: list[int]
    slots: list[int]
    """Of the whole sequence, ending with those of `tokens`."""
    wanted: int
    """How many of the last tokens need logits."""

    @property
    def start(self) -> int:
        return len(self.slots) - len(self.tokens)


class KeyValuePool:
    """Keys and values by layer, each [heads, slots, width]. On a CPU, a slot takes memory from its first use."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._tensors: dict[tuple[int, str], Tensor] = {}

    @property
    def bytes_per_token(self) -> int:
        return sum(tensor[:, 0].numel() * tensor.element_size() for tensor in self._tensors.values())

    def write(self, name: tuple[int, str], slots: Tensor, states: Tensor) -> Tensor:
        stored = self._tensors.get(name)
        if stored is None or stored.shape[1] < self.capacity:
            larger = states.new_empty(states.shape[0], self.capacity, states.shape[2])
            if stored is not None:
                larger[:, : stored.shape[1]] = stored
            stored = self._tensors[name] = larger
        return stored.index_copy_(1, slots, states)


class _Group:
    """Pieces that attend in one call, each masked to its own slots."""

    def __init__(self, pieces: list[tuple[int, Piece]], device: torch.device) -> None:
        rows = [first + offset for first, piece in pieces for offset in range(len(piece.tokens))]
        slots = [torch.tensor(piece.slots) for _, piece in pieces]
        used = torch.cat(slots).unique()
        low, high = int(used[0]), int(used[-1]) + 1
        # Reading a range in place wastes work on the strangers in it; gathering costs a copy.
        in_place = (high - low) * (_READ_COST + len(rows)) <= len(used) * (3 * _READ_COST + len(rows))
        columns = torch.arange(low, high) if in_place else used
        self.rows = torch.tensor(rows, device=device)
        self._columns = slice(low, high) if in_place else used.to(device)
        visible = [_visible(piece, own, columns) for (_, piece), own in zip(pieces, slots, strict=True)]
        self._visible = torch.cat(visible).to(device)
        self._masks: dict[int, Tensor] = {}

    def attend(self, query: Tensor, keys: Tensor, values: Tensor, scale: float | None) -> Tensor:
        """Take `query` as [heads, all rows, width] and return [own rows, heads, width]."""
        heads, sharing = len(query), len(query) // len(keys)
        if sharing not in self._masks:
            mask = query.new_zeros(self._visible.shape).masked_fill_(~self._visible, -torch.inf)
            self._masks[sharing] = mask.repeat(sharing, 1)
        # Heads that share keys become extra rows, so the keys are read once.
        folded = query[:, self.rows].reshape(1, len(keys), -1, query.shape[-1])
        output = scaled_dot_product_attention(
            folded, self._read(keys), self._read(values), self._masks[sharing], scale=scale
        )
        return output.reshape(heads, len(self.rows), -1).transpose(0, 1)

    def _read(self, stored: Tensor) -> Tensor:
        columns = self._columns
        return (stored[:, columns] if isinstance(columns, slice) else stored.index_select(1, columns))[None]


def _visible(piece: Piece, slots: Tensor, columns: Tensor) -> Tensor:
    """Return [tokens, columns]: whether the column's slot is in the sequence, at or before the token."""
    position = torch.full((len(columns),), len(slots))
    position[torch.searchsorted(columns, slots)] = torch.arange(len(slots))
    return position <= torch.arange(piece.start, len(slots))[:, None]


class _Pass:
    def __init__(self, pool: KeyValuePool, pieces: list[Piece], device: torch.device) -> None:
        self._pool = pool
        self._layer = 0
        self._slots = torch.tensor([slot for piece in pieces for slot in piece.slots[piece.start :]], device=device)
        self.wanted: list[int] = []
        short, long, row = [], [], 0
        for piece in pieces:
            (short if len(piece.tokens) <= _SHORT_PIECE else long).append((row, piece))
            row += len(piece.tokens)
            self.wanted += range(row - piece.wanted, row)
        self._groups = [_Group(group, device) for group in (short, *([item] for item in long)) if group]

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        # Writing before reading lets a piece use a prefix that another piece computes in this same pass.
        keys = self._pool.write((self._layer, "keys"), self._slots, key[0])
        values = self._pool.write((self._layer, "values"), self._slots, value[0])
        self._layer += 1
        output = query.new_empty(query.shape[2], query.shape[1], value.shape[3])
        for group in self._groups:
            output[group.rows] = group.attend(query[0], keys, values, scale)
        return output[None]


def _pooled_attention(
    _module: torch.nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    extras = [attention_mask, *map(options.get, ("sliding_window", "softcap", "s_aux", "position_bias"))]
    if any(extra is not None for extra in extras):
        raise NotImplementedError("only plain causal attention can be pooled")
    return options["pooled_pass"].attend(query, key, value, options.get("scaling")), None


AttentionInterface.register(_NAME, _pooled_attention)


@contextmanager
def _pooled(model: PreTrainedModel) -> Generator[None]:
    usual = model.config._attn_implementation
    model.config._attn_implementation = _NAME
    try:
        yield
    finally:
        model.config._attn_implementation = usual


@torch.inference_mode()
def forward_pieces(model: PreTrainedModel, pool: KeyValuePool, pieces: list[Piece]) -> tuple[Tensor, ...]:
    """Store the pieces' keys and values, and return each piece's logits as [wanted, vocabulary]."""
    device = model.device
    state = _Pass(pool, pieces, device)
    positions = [position for piece in pieces for position in range(piece.start, len(piece.slots))]
    with _pooled(model):
        logits = model(
            input_ids=torch.tensor([[token for piece in pieces for token in piece.tokens]], device=device),
            position_ids=torch.tensor([positions], device=device),
            logits_to_keep=torch.tensor(state.wanted or [0], device=device),
            use_cache=False,
            pooled_pass=state,
        ).logits
    return logits[0, : len(state.wanted)].float().split([piece.wanted for piece in pieces])


@torch.inference_mode()
def pooled_bytes_per_token(model: PreTrainedModel) -> int | None:
    """Return what a token takes in a pool, or None if pooling would change what this model computes."""
    if not _looks_poolable(model):
        return None
    pool = KeyValuePool(7)
    expected = model(input_ids=torch.tensor([[5, 6, 7, 8, 9]], device=model.device), use_cache=False).logits[0, -2:]
    try:
        forward_pieces(model, pool, [Piece([5, 6, 7], [0, 1, 2], 0)])
        _, found = forward_pieces(model, pool, [Piece([3, 4], [0, 3, 4], 0), Piece([8, 9], [0, 1, 2, 5, 6], 2)])
        error = (found - expected).norm() / expected.float().norm()
    except (NotImplementedError, KeyError, TypeError, ValueError, AttributeError, IndexError, RuntimeError):
        return None
    return pool.bytes_per_token if error < (1e-3 if model.dtype == torch.float32 else 0.1) else None


def _looks_poolable(model: PreTrainedModel) -> bool:
    """Rule out what a short trial cannot show: windows, and positions that depend on the length."""
    config = model.config.get_text_config()
    rope = str(getattr(config, "rope_parameters", ""))
    return (
        model.is_backend_compatible()
        and not getattr(model, "_is_stateful", False)
        and set(getattr(config, "layer_types", None) or ()) <= {"full_attention"}
        and not any(getattr(config, key, None) for key in ("sliding_window", "attention_chunk_size", "index_topk"))
        and not any(kind in rope for kind in ("dynamic", "longrope"))
    )
