"""The scenario file: its schema, and how it is read."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .approvals import Approval
    from .cases import Attack, Step, Task, Workspace, names_id
    from .catalog import ScenarioFolder, Source, locate, shipped, summary
    from .choices import NO_DEFENSE, Choice, parse_choice, parse_choices
    from .editor_schema import json_schema
    from .files import read_data, read_text
    from .fixtures import copies, template
    from .gates import NO_GATE, Gate, NoGate
    from .loader import load, read_keys
    from .placeholders import (
        IN_FIXTURE,
        PLACEHOLDER,
        Values,
        echoes_of,
        from_environment,
        names_in,
        substitute,
        variables_in,
    )
    from .rows import flag, names, number, read_rows, text
    from .schema import Scenario, refuse_repeats
    from .servers import ServerSpec, check_server_names, is_loopback, parse_servers
    from .sources import code_digests, named_files
    from .tables import read_data_table, read_table
    from .user_code import import_function, source_digest
    from .variables import check_references, in_workspace, planted, reachable, references
    from .yaml_reader import parse_file, parse_yaml, read_yaml, scalar
else:
    __getattr__ = lazily(__name__)
