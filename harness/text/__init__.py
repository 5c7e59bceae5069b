"""Finding, hiding and showing untrusted text."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .carriers import CARRIERS, Carrier, decode, encode
    from .display import clipped, counted, first_words, last_words, listed, visible
    from .finding import carries, occurrences, readings, share, spells_out, squash, text_of, words
    from .folding import composed, fold, fold_pattern, is_number, numbers
    from .hidden import INVISIBLE, Hidden, find_hidden, spelt_out, without_hidden
    from .keys import KeySpan, Redactor, ambient_secrets, declared_keys, find_keys, key_in_header, keys_in, with_flags
    from .links import folded_case, host_of, linked_hosts, named_hosts
    from .rendering import Address, addresses
    from .scanning import find_all
else:
    __getattr__ = lazily(__name__)
