"""Ending the process even if a plugin's code will not end."""

import os
import sys
import threading


def exit_after(seconds: float, status: int, why: str) -> threading.Timer:
    """Cancel the returned timer to prevent the exit. It is a thread, so a blocked loop cannot delay it."""

    def leave() -> None:
        try:
            print(f"kubesched: exiting without cleaning up: {why}", file=sys.stderr, flush=True)
        finally:
            os._exit(status)

    timer = threading.Timer(seconds, leave)
    timer.daemon = True
    timer.start()
    return timer
