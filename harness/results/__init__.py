"""The run folder, and the statistics of what it holds."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .correction import Corrected, corrected
    from .info import AttackInfo, Baseline, CacheUse, CaseDigest, PartDigest, Place, RunInfo, Source
    from .intervals import Rate, Tally, interval
    from .likeness import Change, changes
    from .measures import MEASURES, attack_success, clean_task_success, rate, safe_completion
    from .paired import Case, Difference, case_of, outcomes, ranks
    from .regression import counterpart, snapshot
    from .rows import Rows
    from .status import Status, assess, unlike
    from .store import Store
    from .summary import ArmSummary, summarize
    from .tries import Curve, SuccessAtK, curves, success_at_k
else:
    __getattr__ = lazily(__name__)
