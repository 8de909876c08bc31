"""Text from events, as state and findings keep it."""

import xxhash

_MAX_TEXT = 300


def shortened(text: str) -> str:
    """Long values that differ stay different, and a shortened one stays as it is."""
    if len(text) <= _MAX_TEXT + len("… (12345678)"):
        return text
    return f"{text[:_MAX_TEXT]}… ({xxhash.xxh32_hexdigest(text.encode(errors='replace'))})"
