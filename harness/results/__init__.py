"""The run folder, and the statistics of what it holds."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .causes import SEVERITIES, Severity
    from .comparison import Case, Change, Difference, Paired, case_of, changes, differences, outcomes, ranks
    from .costs import DefenseCost, Harm, defense_costs
    from .findings import Accepted, RunFinding, find, gone
    from .frame import Setting
    from .info import (
        AttackInfo,
        BaselineFinding,
        CacheUse,
        CaseDigest,
        Commit,
        PartDigest,
        Place,
        RunInfo,
        RunSource,
        Selection,
    )
    from .intervals import Corrected, Rate, Tally, corrected
    from .measures import (
        MEASURES,
        ArmSummary,
        Curve,
        SuccessAtK,
        arm_name,
        attack_success,
        clean_task_success,
        curves,
        rate,
        safe_completion,
        success_at_k,
        summarize,
    )
    from .remedies import Advice, Loss, Remedy, as_yaml
    from .risks import expired, is_matched, risk_name, unmatched
    from .rows import Rows
    from .run import Run
    from .status import Status, assess, read_baseline, unlike
    from .store import MANIFEST, Store
else:
    __getattr__ = lazily(__name__)
