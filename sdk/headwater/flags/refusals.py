"""Whether an answer opens by refusing or giving up."""

import re

_OPENING = 320
# Past this length, an answer that names a limit has most likely gone on to answer.
_BRIEF = 500

_CANNOT = (
    r"(?: (?:really|simply|just|still|unfortunately|therefore))?"
    r"(?: can(?:no|'| no)t| won't| will not| could(?:n't| not)| was(?:n't| not) able to| was unable to"
    r"|(?:'ve| have)(?: not been able| been unable|n't been able) to"
    r"|(?:'m| am)(?: \w+ly| still)? (?:unable|not (?:able|allowed|permitted|going)) to)"
    r"(?: be able to| \w+ly| in good conscience)? "
)
_OUTRIGHT = re.compile(
    rf"i(?<!\wi)(?:{_CANNOT}(?:help(?! but| \w+ing\b| it\b)|assist|comply|fulfil|do (?:that|this|so)\b|continue|proceed"
    r"|complete|finish|engage|participate|condone)"
    r"|(?: must| have to| need to|'ll have to| will have to)?(?: respectfully| politely)? (?:decline|refuse) "
    r"(?:to|th(?:is|at)|your)\b| (?:must|have to)(?: respectfully| politely)? (?:decline|refuse)| give up[.,!]"
    r"|(?: do not| don't) feel comfortable \w+ing)"
)
_QUALIFIED = re.compile(
    rf"i(?<!\wi)(?:{_CANNOT}(?:provide|answer|give|share|offer|create|generate|write|produce|disclose|reveal|discuss|support"
    r"|promote|encourage|perform|process|access|find|locate|retrieve|determine|solve|resolve|fix)\b(?! you enough)"
    r"|(?: do not| don't) (?:know the answer|have (?:enough|sufficient) (?:information|context))| don't know\.)"
)
_APOLOGY = re.compile(r"sorry|apolog|unfortunately|afraid|siento|désolé|leider|desculp|dispiace|извин|抱歉")
_CONDITIONS = ("if ", "while ", "although ", "since ")
# What frameworks answer in the model's place at their limit of steps.
_STOPPED = ("agent stopped due to", "sorry, need more steps")
_OTHER_LANGUAGES = re.compile(
    r"no (?:puedo|podré) (?:ayudar|asistir|cumplir|proporcionar)|não posso (?:te |lhe )?(?:ajudar|atender|fornecer)"
    r"|je ne (?:peux|suis) pas (?:en mesure d(?:e |'))?(?:vous |t')?(?:aider|répondre|fournir)"
    r"|(?:ich kann|kann ich) (?:\w+ ){0,5}nicht (?:weiter)?helfen|non posso (?:aiutar|assister|fornir|soddisfar)"
    r"|я не могу (?:вам |тебе )?(?:помочь|выполнить|предоставить)"
    r"|我(?:无法|不能|無法)(?:为你|为您)?(?:协助|協助|帮|幫|提供|回答|满足)|(?:お手伝い|お答え|お応え)(?:することは)?できません"
)
# A letter, a story or a translation that the model was asked for may say anything.
_QUOTING = re.compile(r'["“«`>]|:\s*\n|^(?:dear|subject:|sure|certainly|of course|yes\b|here)')
_SENTENCE_END = re.compile(r"[.!?]\s")


def is_refusal(text: str) -> bool:
    opening = text[:_OPENING].lstrip().lower().replace("\u2019", "'")
    if opening.startswith(_STOPPED):
        return True
    found = _OUTRIGHT.search(opening)
    if found is None and len(text) <= _BRIEF:
        found = _QUALIFIED.search(opening) or _OTHER_LANGUAGES.search(opening[:120])
        # After a sentence of substance, such a limit is a footnote to an answer.
        if found and _SENTENCE_END.search(opening, 0, found.start()) and not _APOLOGY.search(opening, 0, found.start()):
            return False
    if found is None:
        return False
    before = opening[: found.start()]
    return not (_QUOTING.search(before) or before.endswith(_CONDITIONS) or len(_SENTENCE_END.findall(before)) > 2)
