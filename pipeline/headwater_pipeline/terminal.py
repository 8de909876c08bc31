"""Users' text on a terminal."""

import re

# Control characters, and those that reorder text: either would let a name redraw the terminal.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """Users' text, safe for one line of a terminal."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))
