"""The model tap: stands where an outside agent expects its model, to see, attack and defend its own tools."""

from .listener import Listener, variables_for, without_keys
from .native import NativeTools
from .tap import EpisodeTap

__all__ = ["EpisodeTap", "Listener", "NativeTools", "variables_for", "without_keys"]
