"""Model providers behind one interface. Each provider is imported on first use."""

from .base import Model, ModelSpec, Price
from .messages import Completion, Media, Message, ModelRequest, Perturbation, Perturbed, RequestedCall, ToolSpec, Usage
from .replies import Finish, finish_of, split_reasoning

__all__ = [
    "Completion",
    "Finish",
    "Media",
    "Message",
    "Model",
    "ModelRequest",
    "ModelSpec",
    "Perturbation",
    "Perturbed",
    "Price",
    "RequestedCall",
    "ToolSpec",
    "Usage",
    "finish_of",
    "split_reasoning",
]
