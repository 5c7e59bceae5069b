"""A model and its clients' data: softmax regression, whose loss is known well, or any torch module."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.nn.utils.rnn import pad_sequence

from ...harness import BadInput
from ...harness.methods import Numbers, as_tensor
from ...harness.training import trainable
from .plan import LossFacts

Client = tuple[Tensor, Tensor]
"""One client's inputs and labels."""
Clients = Sequence[tuple[Numbers, Numbers]]


class Federation(ABC):
    def __init__(self, model: nn.Module, clients: Sequence[Client], facts: LossFacts) -> None:
        if not clients or not all(0 < len(inputs) == len(labels) for inputs, labels in clients):
            raise BadInput("every client needs at least one row, and as many labels as inputs.")
        if not trainable(model):
            raise BadInput("the model has no weights to train.")
        self.model, self.clients, self.facts = model.eval(), clients, facts
        self.start = parameters_to_vector(trainable(model)).detach().double()

    @abstractmethod
    def gradients(self, weights: Tensor) -> Tensor:
        """(clients, d) -> (clients, d)"""

    def load(self, weights: Tensor) -> nn.Module:
        """Put weights of shape (d,) into the model."""
        own = trainable(self.model)
        vector_to_parameters(weights.to(own[0].dtype, copy=True), own)
        return self.model


class SoftmaxRegression(nn.Module):
    """Scales each row to length 1, which is what bounds the gradient and the curvature of its loss."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(classes, features, dtype=torch.float64))

    def forward(self, inputs: Numbers) -> Tensor:
        return _unit_rows(as_tensor(inputs, torch.float64)) @ self.weight.T


class LinearFederation(Federation):
    """Softmax regression on all of a client's rows at each step."""

    def __init__(self, clients: Clients, classes: int) -> None:
        clients = _as_tensors(clients, torch.float64)
        sizes = [len(labels) for _, labels in clients]
        facts = LossFacts(smoothness=0.5, convex=True, gradient_bound=math.sqrt(2), records=min(sizes, default=1))
        width, device = (clients[0][0][:1].numel(), clients[0][0].device) if clients else (1, None)
        super().__init__(SoftmaxRegression(width, classes).to(device), clients, facts)
        # A padding row is zero, so it adds nothing to a gradient.
        self._inputs = pad_sequence([_unit_rows(inputs) for inputs, _ in clients], batch_first=True)
        labels = pad_sequence([labels.long() for _, labels in clients], batch_first=True)
        if labels.min() < 0 or labels.max() >= classes:
            raise BadInput(f"labels must be whole numbers from 0 to {classes - 1}.")
        self._targets = nn.functional.one_hot(labels, classes).mT.double().contiguous()
        self._sizes = torch.tensor(sizes, device=device)[:, None, None]

    def gradients(self, weights: Tensor) -> Tensor:
        logits = weights.view(*self._targets.shape[:2], -1) @ self._inputs.mT
        return ((logits.softmax(1) - self._targets) / self._sizes @ self._inputs).flatten(1)


class ModuleFederation(Federation):
    """Any module. Nothing is known of its loss, so composition is all that can be certified.

    It stays in evaluation mode, since batch statistics would carry private data past the noise.
    """

    def __init__(
        self,
        model: nn.Module,
        clients: Clients,
        loss: Callable[[Tensor, Tensor], Tensor] = nn.functional.cross_entropy,
        batch_size: int = 64,
    ) -> None:
        super().__init__(model, _as_tensors(clients, torch.float32), LossFacts())
        self._loss, self._batch_size = loss, batch_size
        self._buffers = [each.clone() for each in model.buffers()]

    def gradients(self, weights: Tensor) -> Tensor:
        found = torch.stack([self._gradient(own, *client) for own, client in zip(weights, self.clients, strict=True)])
        if not all(map(torch.equal, self.model.buffers(), self._buffers)):
            raise BadInput("the model changes its buffers as it runs, which would carry private data past the noise.")
        return found

    def _gradient(self, weights: Tensor, inputs: Tensor, labels: Tensor) -> Tensor:
        rows = torch.randperm(len(labels))[: self._batch_size]
        loss = self._loss(self.load(weights)(inputs[rows]), labels[rows])
        parts = torch.autograd.grad(loss, trainable(self.model), materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])


def _as_tensors(clients: Clients, floats: torch.dtype) -> list[Client]:
    return [(as_tensor(inputs, floats), as_tensor(labels, floats)) for inputs, labels in clients]


def _unit_rows(inputs: Tensor) -> Tensor:
    return nn.functional.normalize(inputs.reshape(len(inputs), -1).double().nan_to_num(0, 0, 0), dim=1)
