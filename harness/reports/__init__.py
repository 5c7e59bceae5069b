"""Everything that a person reads about a run."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .exports import export
    from .leaderboard.board import Board
    from .leaderboard.runs import Pool, Run
    from .leaderboard.site import write_site
    from .leaderboard.terminal import print_board, print_comparisons
    from .progress import Progress
    from .report import write_report
    from .terminal import Screen, bullets, columns, one_line, plain, print_summary
    from .wording import Estimate, arm_name, bounds, percent
else:
    __getattr__ = lazily(__name__)
