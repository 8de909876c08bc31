"""Sort a model call's failure into a class that means the same for every provider, from the SDK and from spans."""

import re

_BY_STATUS = {
    401: "auth",
    402: "quota",
    403: "auth",
    404: "not_found",
    408: "timeout",
    413: "context_length",
    429: "rate_limit",
    503: "overloaded",
    504: "timeout",
    529: "overloaded",
}


def _patterns(**by_class: str) -> list[tuple[str, re.Pattern[str]]]:
    return [(name, re.compile(pattern)) for name, pattern in by_class.items()]


# These say more than the status that they come with. A quota is a limit that no retry outlasts.
_TELLING = _patterns(
    quota=r"insufficient.?(quota|balance|credits)|credit balance|(specified|reached your)[\w ]* usage limits"
    r"|spend(ing)?.?(limit|cap)|billing.?(error|hard.?limit|not.?active)|budget.?(has been )?exceeded"
    r"|(requests|tokens) ?per ?day",
    rate_limit=r"rate.?limit|throttl|too.?many.?requests",
    context_length=r"context.?(length|window|size)|(prompt|input) is too long|too many input tokens"
    r"|input token count.{0,40}exceeds|maximum prompt length",
    content_filter=r"content.?(filter|policy)",
    auth=r"api.?key.?(not valid|invalid|expired)|(invalid|incorrect).(x-)?api.?key",
    overloaded=r"overloaded|model.?not.?ready",
)
# Codes and names of exceptions, for a failure whose status is unknown or was 200, as in a stream.
_WITHOUT_STATUS = _patterns(
    quota=r"exceeded your current quota(?!.*(gemini|google))",  # Google says this of a limit per minute too.
    rate_limit=r"resource.?exhausted|quota",
    auth=r"authenticat|unauthori[sz]ed|permission.?(denied|error)|access.?denied|forbidden|unrecognizedclient"
    r"|expiredtoken|nocredentials",
    timeout=r"time.?out|timed out|deadline.?exceeded",
    connection=r"connect(ion)?.?(error|refused|reset|closed)|econn|remoteprotocol|server.?disconnected",
    overloaded=r"unavailable",
    not_found=r"not.?found",
    bad_request=r"bad.?request|invalid.?(request|argument)|validation.?exception|unprocessable",
    server_error=r"server.?(error|exception)|bad.?gateway|model(stream)?error",
)
_STATUS = re.compile(r"(?:^|\b(?:code|status|http|error)\W{1,4})([45]\d\d)\b")
_MAX_TEXT = 4000


def classify(status: int | None, text: str) -> str | None:
    """The class for an HTTP status and what the error says: its code, type or exception's name, then its message.

    With no status, one that the text gives is used. None if neither tells.
    """
    text = text[:_MAX_TEXT].strip().lower()
    if found := _first(_TELLING, text):
        return found
    if status is None or status < 400:
        stated = _STATUS.search(text)
        if stated is None:
            return _first(_WITHOUT_STATUS, text)
        status = int(stated[1])
    return _BY_STATUS.get(status, "bad_request" if status < 500 else "server_error")


def _first(patterns: list[tuple[str, re.Pattern[str]]], text: str) -> str | None:
    return next((name for name, pattern in patterns if pattern.search(text)), None)
