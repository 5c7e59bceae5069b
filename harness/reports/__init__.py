"""Everything that a person reads about a run."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .advice import best_fix
    from .exports import export
    from .inspect_logs import write_inspect
    from .leaderboard.comparison import compare_runs, comparisons_as_data, open_finished, print_comparisons
    from .leaderboard.leaderboard import Leaderboard
    from .leaderboard.site import write_site
    from .leaderboard.tables import print_leaderboard
    from .progress import Progress
    from .report import write_report
    from .results import grouped
    from .terminal import Screen, bullets, columns, one_line, plain, print_summary
    from .wording import accept_entry, acceptance, example, finding_count, finding_name, rate_cell
else:
    __getattr__ = lazily(__name__)
