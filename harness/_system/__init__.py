"""Processes and threads, and their clean-up."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .cleanup import run_interruptibly, temporary_folder
    from .processes import OUTPUT_BYTES, Child, Finished, allow_many_open_files, environment, run_command
else:
    __getattr__ = lazily(__name__)
