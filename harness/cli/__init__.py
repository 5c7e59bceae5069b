"""The command line. Commands are found under `tiltyard.commands`, and import what they need only when they run."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .app import main
    from .init.clients import read_config
    from .init.command import Force, Skip, Yes
    from .init.listing import is_client_config, tools_of_config, tools_of_scenario
    from .init.terminal import get_consent, may_replace, print_line, write_output
else:
    __getattr__ = lazily(__name__)
