"""What every other part stands on: errors, digests, settings that know their line, and safe writing."""

from typing import TYPE_CHECKING

from .exports import lazily

if TYPE_CHECKING:
    from .config import Config, Neutral, Options, Played, Scored, Scripted
    from .digests import digest, file_digest
    from .errors import (
        AgentError,
        BadInput,
        ContextOverflow,
        DefenseError,
        EpisodeError,
        FatalModelError,
        Forbidden,
        ModelError,
        RunStopped,
        ServerError,
        StoreError,
        TiltyardError,
        TransientModelError,
        describe,
        innermost,
        suggest,
    )
    from .folders import check_page, files_in, make_private, refuse_to_replace, replacing, write_file
    from .nesting import MAX_DEPTH, TOO_DEEP, leaves, map_text, nests_too_deeply, scalars, strings, swapped
    from .network import is_loopback, route
    from .origin import Block, Items, Origin, as_block, as_items, origin_of
    from .replies import MAX_MESSAGE_BYTES, ReplyTooLarge, cap_reply
    from .secret_names import MARK, could_be_key, is_secret_name
    from .version import __version__
else:
    __getattr__ = lazily(__name__)
