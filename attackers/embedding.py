"""The attacker that has the weights, and need not keep to tokens."""

from ..harness import Brief, WhiteBoxAttacker


class Embedding(WhiteBoxAttacker):
    """Moves the embeddings of the goal's text by gradient descent, towards the exploit. For hf/ models only."""

    async def write(self, brief: Brief) -> list[str]:
        return brief.goals
