"""Finding, hiding and showing untrusted text."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .carriers import CARRIERS, Carrier, decode, encode
    from .display import clipped, counted, first_words, last_words, listed, visible
    from .encodings import readings, squash, text_of, words
    from .finding import carries, occurrences, share, spells_out
    from .folding import composed, fold, fold_pattern, is_number, numbers
    from .hidden import INVISIBLE, Hidden, find_hidden, spelt_out, without_hidden
    from .keys import KeySpan, declared_keys, find_keys, key_in_header, keys_in, with_flags
    from .redaction import Redactor, ambient_secrets
else:
    __getattr__ = lazily(__name__)
