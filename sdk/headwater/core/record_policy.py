"""Which runs to record."""

import hashlib
from dataclasses import dataclass


@dataclass(frozen=True)
class Policy:
    share: float = 1
    failed_only: bool = False

    def chooses(self, run_id: str) -> bool:
        """By the id alone, so that every process chooses alike."""
        digest = hashlib.blake2b(run_id.encode(errors="replace"), digest_size=4).digest()
        return int.from_bytes(digest) < self.share * 2**32


def parse_policy(text: str) -> Policy:
    """`all`, `off`, `failed`, a share such as `0.1` or `10%`, or `failed,10%`. Raises ValueError."""
    share, failed_only = 1.0, False
    for word in (each.strip() for each in text.lower().split(",")):
        if word == "failed":
            failed_only = True
        elif word in ("off", "no", "false"):
            share = 0
        elif word not in ("all", "on", "yes", "true"):
            try:
                share = float(word[:-1]) / 100 if word.endswith("%") else float(word)
            except ValueError:
                share = -1
        if not 0 <= share <= 1:
            raise ValueError(f"what to record must be all, failed, or a share such as 0.1 or 10%, not {text!r:.40}")
    return Policy(share, failed_only)
