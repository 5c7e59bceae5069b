"""scenario -> plan -> episode -> record -> verdict -> store"""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .arena import Arena, Bout, Pair
    from .blocking import block_on
    from .check_commands import COMMAND_CHECKS, script_digests
    from .options import CaseOptions, Options, RunOptions
    from .plan import Episode, Plan
    from .pool import Pool
    from .rescoring import rescore
    from .result import Run
    from .running import describe_run, new_folder, redacting_errors, run, run_from, run_sync
    from .schedule import Schedule
    from .shipped import fixture_test
    from .source import reread, source_of
    from .tries import Played, brief_of
    from .validation import Validation, validate
else:
    __getattr__ = lazily(__name__)
