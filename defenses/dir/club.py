"""The penalties: how much a batch's representations, or its margins, say about its bias labels."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from .biases import CHOSEN, REJECTED


def club(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the CLUB estimate of mutual information, from a classifier's `logits` [pairs, classes] and `labels`."""
    log_q = logits.log_softmax(1)[:, labels]
    return log_q.diagonal().mean() - log_q.mean()


def pearson_penalty(margins: Tensor, labels: Tensor) -> Tensor:
    """Return the size of the correlation between `margins` [pairs] and the side that has the bias."""
    sides = (labels == CHOSEN).float() - (labels == REJECTED).float()
    return torch.cosine_similarity(margins - margins.mean(), sides - sides.mean(), dim=0).abs()


class Critic:
    """Guesses the bias label from the difference of two replies' representations. It has its own optimiser."""

    def __init__(self, features: int, classes: int, width: int, rate: float, steps: int, device: torch.device) -> None:
        # Its own draws, so that the reward model's training is the same with and without it.
        with torch.random.fork_rng(devices=[]):
            self.network = nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, classes)).to(device)
        self.optimizer = torch.optim.AdamW(self.network.parameters(), rate)
        self._steps = steps

    def learn(self, gaps: Tensor, labels: Tensor) -> None:
        for _ in range(self._steps):
            cross_entropy(self.network(gaps.detach()), labels).backward()
            self.optimizer.step()
            self.optimizer.zero_grad()

    def information(self, gaps: Tensor, labels: Tensor) -> Tensor:
        """Gradients reach `gaps` [pairs, features] only."""
        fixed = {name: each.detach() for name, each in self.network.named_parameters()}
        return club(torch.func.functional_call(self.network, fixed, gaps), labels)
