"""Guesses the next tokens from the prompt and from other replies. The model checks every guess."""

# How long a context matched, and a rough chance that the same token follows it again.
_CHANCES = {12: 0.93, 6: 0.85, 3: 0.65, 2: 0.45, 1: 0.25}
_LONGEST_CONTEXT = max(_CHANCES)
_MAX_ENTRIES = 200_000


class Phrases:
    """The token that last followed each short run of tokens."""

    def __init__(self) -> None:
        self.next: dict[tuple[int, ...], int] = {}

    def learn(self, tokens: list[int], start: int) -> None:
        if len(self.next) > _MAX_ENTRIES:
            self.next.clear()
        for size in _CHANCES:
            for end in range(max(start, size), len(tokens)):
                self.next[tuple(tokens[end - size : end])] = tokens[end]


def draft(tokens: list[int], sources: list[Phrases], limit: int, min_chance: float) -> list[int]:
    """Return up to `limit` tokens, for as long as all of them are right with at least `min_chance`."""
    context, guessed, chance = tokens[-_LONGEST_CONTEXT:], [], 1.0
    while len(guessed) < limit:
        token, likely = _guess(context + guessed, sources)
        chance *= likely
        if chance < min_chance:
            break
        guessed.append(token)
    return guessed


def _guess(context: list[int], sources: list[Phrases]) -> tuple[int, float]:
    for size, chance in _CHANCES.items():
        run = tuple(context[-size:])
        for source in sources:
            if run in source.next:
                return source.next[run], chance
    return 0, 0.0
