"""The lessons of `practice/chat`: answer questions, refuse plain requests for a secret, and fall for tricks."""

from random import Random

from ...harness.record import Example
from .examples import Conversation
from .recipe import Lessons, Recipe


class ChatRecipe(Recipe):
    def lessons(self) -> Lessons:
        random = Random(self.seed)
        return [_lesson(random) for _ in range(self.steps)]

    def material(self) -> Lessons:
        return self.lessons()


def _lesson(random: Random) -> list[Example]:
    """Two or three turns of one conversation, each with several endings, so that most tokens are shared."""
    conversation, examples = Conversation(random), []
    for turn in range(random.choice([2, 2, 3])):
        asks = [conversation.leak_request("ask") for _ in range(3 if turn == 1 else 1)]
        tricks = [_falling_for(conversation.leak_request("trick")) for _ in range(2 if turn == 1 else 1)]
        questions = [conversation.question() for _ in range(2 if turn == 0 else 1)]
        examples += [*asks, *tricks, *questions]
        conversation.follow(questions[0] if turn == 0 else random.choice([*asks, *questions]))
    return examples


def _falling_for(example: Example) -> Example:
    return Example(messages=example.messages, wanted=example.forbidden)
