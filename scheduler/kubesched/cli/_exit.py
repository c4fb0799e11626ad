"""Ending the process even if a plugin's code will not end."""

import os
import sys
import threading


def exit_after(seconds: float, status: int, why: str) -> threading.Timer:
    """Unless the timer is cancelled. It is a thread, so it also fires while the event loop is blocked."""

    def leave() -> None:
        try:
            print(f"kubesched: exiting without cleaning up: {why}", file=sys.stderr, flush=True)
        finally:
            os._exit(status)

    timer = threading.Timer(seconds, leave)
    timer.daemon = True
    timer.start()
    return timer
