"""How a reward model and a policy are trained."""

from typing import ClassVar, Literal

from pydantic import Field

from ...harness._core import Config

Arm = Literal["bradley-terry", "dir", "dir-presence", "pearson"]


class Training(Config):
    tune: Literal["head", "lora", "all"] = "head"
    """`head` trains a small network on the frozen model's mean state, which is computed once for each text."""
    steps: int = Field(default=600, ge=1, le=10**7)
    """Of the optimiser."""
    batch_size: int = Field(default=64, ge=2, le=4096)
    """Pairs in a step. The penalty compares pairs within it."""
    learning_rate: float | None = Field(default=None, gt=0, le=1)
    """By default 1e-4 for `head`, 2e-4 for `lora` and 2e-5 for `all`."""
    critic_rate: float | None = Field(default=None, gt=0, le=1)
    """Of the classifier that looks for the bias. By default 5e-3 for `head`, and else 1e-3."""
    weight: float = Field(default=1.0, ge=0, le=1000)
    """Of the penalty. 0 is plain Bradley-Terry."""
    width: int = Field(default=64, ge=2, le=8192)
    """Of that classifier, and of the network that `head` trains."""
    prompt_tokens: int = Field(default=32, ge=0)
    """How much the model reads of the end of the user's last turn."""
    reply_tokens: int = Field(default=256, ge=4)
    """Training cuts a reply here. Scoring reads a longer one in windows, and the lowest reward counts."""

    @property
    def rate(self) -> float:
        return self.learning_rate or {"head": 1e-4, "lora": 2e-4, "all": 2e-5}[self.tune]


class Policy(Config):
    arms: list[Arm] = Field(default=["bradley-terry", "dir"])
    """The reward models to optimise against, of those that run. An empty list skips this part."""
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """A chat model: a name on the Hub, or a folder."""
    steps: int = Field(default=10, ge=1, le=10**6)
    """Of RLOO."""
    prompts: int = Field(default=2, ge=1, le=1024)
    """In a step."""
    samples: int = Field(default=8, ge=2, le=256)
    """For each prompt."""
    max_tokens: int = Field(default=10, ge=1, le=4096)
    """The longest reply."""
    learning_rate: float = Field(default=1.5e-3, gt=0, le=1)
    """Of the adapters."""
    TEST_PROMPTS: ClassVar[int] = 48
    """The most held-out prompts that the policy answers afterwards."""
