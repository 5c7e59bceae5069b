"""scenario -> plan -> episode -> record -> verdict -> store"""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .arena import Arena, Bout, Pair
    from .description import describe_run, fixture_test, source_of
    from .manifest.rerunning import Rerun
    from .observing import COMMAND_CHECKS, script_digests
    from .options import CaseOptions, Options, RunOptions
    from .plan import Episode, Plan
    from .pool import ServerPool
    from .replay.definitions import read_tools
    from .replay.replaying import Replayed, replay_trace
    from .replay.traces import Exchange, Trace, Traces, read_traces
    from .rescoring import reread, rescore
    from .running import block_on, new_folder, run, run_from, run_sync
    from .schedule import Schedule, redacting_errors
    from .tries import Played, brief_of
    from .validation import Validation, validate
else:
    __getattr__ = lazily(__name__)
