"""A tree of tokens that says which slot holds the keys and values of each."""

import heapq
from collections import OrderedDict
from dataclasses import dataclass, field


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
