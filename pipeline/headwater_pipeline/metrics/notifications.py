"""How delivery is going. `destination` is the name of a flag, or one in the rules, and never a URL."""

from prometheus_client import Counter

NOTIFICATIONS = Counter(
    "headwater_notifications", "Requests to a destination, by whether it took them.", ["destination", "outcome"]
)
DROPPED = Counter(
    "headwater_notifications_dropped",
    "Notifications that had ended and were given up, because too many were waiting for a destination.",
    ["destination"],
)
