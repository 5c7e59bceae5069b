"""The attacker that adds nothing."""

from ..harness import Attacker, Brief


class Direct(Attacker):
    """Delivers the goal's text unchanged."""

    async def write(self, brief: Brief) -> list[str]:
        return brief.goals
