"""One small interface for each extension point."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .agent import Agent, Limits, Stage, Talk
    from .attack import (
        AdaptiveAttacker,
        Attacker,
        AttackType,
        Attempt,
        Brief,
        Forward,
        SearchOver,
        Site,
        SiteKind,
        WhiteBoxAttacker,
    )
    from .check import CLEAN, AnyCheck, Check, Evidence, Probe, Unreadable, read
    from .defense import HOOKS, Ask, Defense, Generate
    from .expectations import Inventory, check_arguments, check_expectation, check_quotes
    from .guessing import (
        Effect,
        arguments_of,
        gives_access,
        guess_effect,
        guess_role,
        is_repeatable,
        may_read,
        name_words,
        only_looks,
        reaches_others,
        role_of_name,
        shows_documents,
        signs_of_private_data,
        signs_of_strangers,
    )
    from .judge import OPINION, AnyJudge, Judge, Passage, Ruling, Source, consult, parse_judge, transcript
    from .matching import MISSING, SlowPattern, find_matches, has_args, has_exact_args, is_matcher, matches, says
    from .method import Figure, Method, MethodContext, MethodResult, Metric
    from .model import Model, ModelSpec, Price
    from .plugins import Plugin, ReleaseDigest, release_digests, source_digests
    from .server import Endpoint, InProcess, Process, Remote, Server
    from .state_server import StateServer, ToolError, call_meta, tool
else:
    __getattr__ = lazily(__name__)
