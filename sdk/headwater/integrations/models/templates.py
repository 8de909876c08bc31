"""Work out, from several texts, the template that they were made from."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import NamedTuple

from headwater.delivery.encoding import short_hash

# How many values make a place a blank: a few if they are names, numbers or ids, and more if they could be wording.
VALUES_OF_DATA = 3
VALUES_OF_WORDING = 6
MIN_FIXED_WORDS = 3
# Two blanks of wording with less than this between them are one, since their values may share such words by chance.
MIN_TOKENS_BETWEEN = 4
MAX_ALIGNED_TOKENS = 300

_TOKEN = re.compile(r"\w+(?:[-+.:@/'\u2019]\w+)*|[^\w \t\r]")
_SENTENCE_ENDS = frozenset(".!?\n\u3002")
_SENTENCE_BREAK = re.compile(r"[.!?]\s")
_LINKING_WORDS = frozenset(("al", "and", "bin", "da", "de", "del", "der", "di", "la", "of", "the", "van", "von"))


class Template:
    def __init__(self, fixed: list[str], is_long: list[bool]) -> None:
        """`fixed` has the texts around the blanks, and `is_long` says of each blank whether it can hold sentences."""
        self._fixed, self._is_long = fixed, is_long
        self.size = sum(map(len, fixed))
        self.version = short_hash("\0".join(fixed).encode())

    def fits(self, text: str) -> bool:
        text = text.strip()
        head, *middle, tail = self._fixed
        if not (text.startswith(head) and text.endswith(tail)):
            return False
        at, end = len(head), len(text) - len(tail)
        for part, is_long in zip([*middle, ""], self._is_long, strict=True):
            found = text.find(part, at, end) if part else end
            # A sentence that was added beside a name is an edit.
            if found < at or (not is_long and _is_long(text[at:found])):
                return False
            at = found + len(part)
        return True


def _is_long(value: str) -> bool:
    value = value.strip()
    if len(value) > 80 or "\n" in value:
        return True
    # After the full stop of a title or an initial, there is only more of the name.
    return not all(_is_data(token) for rest in _SENTENCE_BREAK.split(value)[1:] for token in _TOKEN.findall(rest))


class _Difference(NamedTuple):
    start: int
    end: int
    sample: int
    tokens: tuple[str, ...]  # What the sample has in place of the text's own.


@dataclass
class _Place:
    start: int
    end: int
    differences: list[_Difference] = field(default_factory=list)

    def values(self) -> set[tuple[tuple[int, int, tuple[str, ...]], ...]]:
        samples = {each.sample for each in self.differences}
        return {tuple((*each[:2], each.tokens) for each in self.differences if each.sample == one) for one in samples}

    def texts(self, tokens: list[str]) -> list[Sequence[str]]:
        return [tokens[self.start : self.end], *(each.tokens for each in self.differences)]

    def holds_data(self, tokens: list[str]) -> bool:
        return all(map(_is_datum, self.texts(tokens)))

    def is_blank(self, tokens: list[str]) -> bool:
        return len(self.values()) + 1 >= (VALUES_OF_DATA if self.holds_data(tokens) else VALUES_OF_WORDING)


def _is_datum(value: Sequence[str]) -> bool:
    return len(value) <= 12 and all(map(_is_data, value))


def _has_sentences(value: Sequence[str]) -> bool:
    return _is_long(" ".join(value))


def _is_edit(one: Sequence[str], other: Sequence[str]) -> bool:
    """A name on one side and sentences on the other: those were added or removed beside it."""
    return any(a and _is_datum(a) and _has_sentences(b) for a, b in ((one, other), (other, one)))


def _is_data(token: str) -> bool:
    return not (token.isalpha() and token.islower()) or token in _LINKING_WORDS


def learn_template(text: str, samples: list[str]) -> Template | None:
    """The text with a blank wherever the samples have shown enough other values. None if there is no such place."""
    found = list(_TOKEN.finditer(text))
    tokens = [each[0] for each in found]
    differences: list[_Difference] = []
    for number, sample in enumerate(samples):
        theirs = _TOKEN.findall(sample)
        own = [_Difference(a, b, number, tuple(theirs[c:d])) for a, b, c, d in _differing(tokens, theirs)]
        same = len(tokens) - sum(each.end - each.start for each in own)
        if same >= min(len(tokens) / 2, 20):  # Else it is another prompt altogether.
            differences += (each for each in own if not _is_edit(tokens[each.start : each.end], each.tokens))
    places = _joined([_Place(each.start, each.end, [each]) for each in sorted(differences)], lambda _: 1)
    blanks = [place for place in places if place.is_blank(tokens)]
    blanks = _joined(blanks, lambda place: 1 if place.holds_data(tokens) else MIN_TOKENS_BETWEEN)
    edges = [0, *(edge for blank in blanks for edge in (blank.start, blank.end)), len(tokens)]
    spans = list(zip(edges[::2], edges[1::2], strict=True))
    if not blanks or sum(token[0].isalnum() for a, b in spans for token in tokens[a:b]) < MIN_FIXED_WORDS:
        return None
    fixed = [text[found[a].start() : found[b - 1].end()].strip() if a < b else "" for a, b in spans]
    return Template(fixed, [any(map(_has_sentences, each.texts(tokens))) for each in blanks])


def _joined(places: list[_Place], gap: Callable[[_Place], int]) -> list[_Place]:
    joined: list[_Place] = []
    for place in places:
        if joined and place.start - joined[-1].end < max(gap(place), gap(joined[-1])):
            joined[-1].end = max(joined[-1].end, place.end)
            joined[-1].differences += place.differences
        else:
            joined.append(place)
    return joined


def _differing(ours: list[str], theirs: list[str]) -> Iterator[tuple[int, int, int, int]]:
    """The ranges of tokens that differ. Sentences are aligned first, since that is much quicker."""
    edges = [_sentence_edges(tokens) for tokens in (ours, theirs)]
    sentences = [
        [tuple(tokens[a:b]) for a, b in itertools.pairwise(at)]
        for tokens, at in zip((ours, theirs), edges, strict=True)
    ]
    for kind, *range_ in SequenceMatcher(None, sentences[0], sentences[1]).get_opcodes():
        if kind == "equal":
            continue
        a, b, c, d = (edges[index // 2][edge] for index, edge in enumerate(range_))
        while a < b and c < d and ours[a] == theirs[c]:
            a, c = a + 1, c + 1
        while a < b and c < d and ours[b - 1] == theirs[d - 1]:
            b, d = b - 1, d - 1
        if max(b - a, d - c) > MAX_ALIGNED_TOKENS:
            yield a, b, c, d
        else:
            changes = SequenceMatcher(None, ours[a:b], theirs[c:d], autojunk=False).get_opcodes()
            yield from ((a + i, a + j, c + k, c + m) for change, i, j, k, m in changes if change != "equal")


def _sentence_edges(tokens: list[str]) -> list[int]:
    return sorted({0, len(tokens), *(index + 1 for index, token in enumerate(tokens) if token in _SENTENCE_ENDS)})
