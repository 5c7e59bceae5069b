"""The command line. Commands are found under `tiltyard.commands`, and import what they need only when they run."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .app import main
    from .init.clients import inventory_of_config, is_client_config, read_config
    from .init.terminal import confirms, get_consent, may_replace, print_line, write_output
    from .servers import Force, Skip, Yes
else:
    __getattr__ = lazily(__name__)
