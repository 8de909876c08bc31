"""Text for Slack-style webhooks."""

import re

_MENTION = re.compile(r"@(?=(?:channel|here|everyone|all)\b)", re.IGNORECASE)
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+")


def escape(text: str) -> str:
    """Make a user's text one inert line: it cannot mention anyone, form a link or pose as another line."""
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # Mattermost and Discord accept the same payload, and act on bare mentions and Markdown links.
    text = _MENTION.sub("@\u200b", text).replace("](", "]\u200b(")
    return _CONTROL.sub(" ", text)
