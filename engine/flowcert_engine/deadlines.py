"""When a job that should stop by itself is killed."""

import threading

# How long past the limit the search may take to stop by itself and say how far it got.
GRACE_SECONDS = 0.4


def hard_limit(seconds: float) -> float | None:
    """When to kill a job that should stop by itself after so long. None is never."""
    return seconds + GRACE_SECONDS if seconds < threading.TIMEOUT_MAX / 2 else None
