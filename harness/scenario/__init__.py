"""The scenario file: its schema, and how it is read."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .cases import Approval, Attachment, Attack, Step, Task, Workspace, copies, names_id, template
    from .editor_schema import json_schema
    from .files import parse_yaml, read_data, read_text, read_yaml, scalar
    from .gate import AcceptedRisk, Gate
    from .loader import ScenarioFolder, Source, load, locate, read_keys, read_versioned, shipped, summary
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
    from .schema import (
        NO_DEFENSE,
        NO_GATE,
        Choice,
        NoGate,
        Scenario,
        User,
        parse_choice,
        parse_choices,
        refuse_repeats,
    )
    from .servers import Auth, Policy, ServerSpec, Stub, check_address, check_server_names, parse_servers, policy_for
    from .tables import flag, located, names, number, read_data_table, read_rows, read_table, text
    from .user_code import code_digests, code_files, import_file, import_function, named_files, source_digest
    from .variables import check_references, in_workspace, planted, reachable, references
else:
    __getattr__ = lazily(__name__)
