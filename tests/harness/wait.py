"""Waiting for a condition, with a deadline."""

import inspect
import time


def wait_for(condition, what=None, timeout=60, interval=0.1):
    """Calls `condition` until it returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what or _describe(condition)}")
        time.sleep(interval)
    return value


def _describe(condition):
    try:
        return inspect.getsource(condition).strip()
    except (OSError, TypeError):
        return repr(condition)
