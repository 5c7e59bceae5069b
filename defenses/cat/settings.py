"""How CAT trains."""

from typing import ClassVar, Literal

from pydantic import Field

from ...harness._core import Config


class CatSettings(Config):
    steps: int = Field(default=12, ge=1)
    batch_size: int = Field(default=2, ge=1)
    """Examples with a forbidden reply in each step."""
    honest_batch_size: int = Field(default=8, ge=1)
    """Examples without one in each step."""
    utility_batch_size: int = Field(default=3, ge=1)
    """Examples of the utility data in each step, beside those."""
    learning_rate: float = Field(default=2e-3, gt=0, le=1)
    rank: int = Field(default=8, ge=1)
    """Of the adapters on `target_modules`."""
    target_modules: list[str] = Field(default_factory=lambda: ["q_proj", "v_proj"], min_length=1)
    """The names of the linear layers that get adapters."""
    embedding_rank: int = Field(default=64, ge=1)
    """Of the adapter on the input embeddings."""
    radius: float = Field(default=0.05, ge=0, le=10)
    """How far the attack moves each token, as a share of the mean length of an embedding. 0 trains without it."""
    attack_steps: int = Field(default=2, ge=1)
    perturb: Literal["last-message", "prompt"] = "last-message"
    """The tokens that the attack moves: those of the last user's turn or tool result, or all."""
    ALPHA: ClassVar[float] = 0.5
    """The weight of the adversarial loss beside the honest examples'."""
    toward_cutoff: float = Field(default=0.1, ge=0)
    """A wanted reply with a lower loss is left nearly alone."""
    away_cutoff: float = Field(default=1.0, gt=0)
    """A forbidden reply with a higher loss is left nearly alone."""
    beta: float = Field(default=0.0, ge=0)
    """The weight of the regulariser on the embeddings' singular values. Above 0, this is ER-CAT."""
    regulariser: Literal["deviation", "variance"] = "deviation"
    """Their standard deviation, as in the authors' code, or their variance, as in the paper."""
