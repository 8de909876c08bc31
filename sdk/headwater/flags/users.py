"""Whether a user is frustrated with the assistant, or has to say the same thing again."""

import re
from collections.abc import Sequence

# A longer message is mostly something pasted, in which the words are not the user's.
_MAX_MESSAGE = 600
# "Yes", "continue" and "tell me more" are repeated in contentment.
_MIN_REPEAT = 24
_ASKS_FOR_MORE = re.compile(r"\b(?:continu|more\b|another|next\b|keep |go on|finish|complete|the rest|further)")

_ALWAYS = re.compile(
    r"\b(?:(?:this is|that's|that is|it's|you're|you are) (?:(?:so|really|very|just|getting|\w+ly) )*"
    r"(?:useless|ridiculous|frustrating|unacceptable|pathetic|infuriating|stupid|not (?:helping|helpful|listening))"
    r"|i(?:'m| am) (?:(?:so|really|very|getting|\w+ly) )+(?:frustrated|annoyed)(?: with (?:you|this)| now|[.!,]|$)"
    r"|(?:useless|stupid|dumb) (?:bot|ai|assistant|machine)|wtf\b|what the (?:fuck|hell)|fuck (?:you|off|this)"
    r"|wast(?:e of|ing) my time)"
)
# These can only be about the assistant once it has answered.
_AFTER_AN_ANSWER = re.compile(
    r"\b(?:not what i (?:asked|said|meant|wanted)|i(?:'ve| have)? (?:already (?:told|asked)|just told) you"
    r"|i(?:'ve| have)? already said|i told you (?:to|not|already|that)|how many times (?:do|must|have) i"
    r"|for the (?:second|third|fourth|last) time[,:]|you (?:didn't|did not|still haven't) (?:answer|listen|read)"
    r"|you keep (?:saying|repeating|giving|asking|ignoring|making)|(?:stop|why do you keep) (?:repeating|apologi)"
    r"|are you (?:even listening|kidding|stupid)|(?:wrong again|still wrong)"
    r"|no es lo que (?:te )?(?:pedí|pregunté)|ya te (?:lo )?(?:dije|he dicho)|não (?:foi|é) (?:isso|o) que eu pedi"
    r"|pas ce que j'ai demandé|je (?:te|vous) l'ai déjà dit|(?:habe|hab) ich (?:doch )?(?:schon|bereits) gesagt"
    r"|non è quello che ho chiesto|я же (?:уже )?(?:сказал|просил))|答非所问|我已经说过了|何度も言"
)
_WORD = re.compile(r"\w+")


def user_flags(messages: Sequence[str]) -> list[str]:
    """`messages` are the user's own last two or more, oldest first. Call it only when the prompt ends with one.

    Later calls of the same turn, after tools, would count one message many times.
    """
    if not messages or len(messages[-1]) > _MAX_MESSAGE:
        return []
    latest, earlier = messages[-1].lower().replace("\u2019", "'"), messages[-2:-1]
    if _ALWAYS.search(latest) or (earlier and (_AFTER_AN_ANSWER.search(latest) or _repeats(latest, earlier[0]))):
        return ["frustration"]
    return []


def _repeats(latest: str, before: str) -> bool:
    """The very same words: one that differs, such as an order's number, makes another question."""
    if len(latest) < _MIN_REPEAT or abs(len(before) - len(latest)) > 8:
        return False
    words = _WORD.findall(latest)
    return bool(words) and _WORD.findall(before.lower()) == words and not _ASKS_FOR_MORE.search(latest)
