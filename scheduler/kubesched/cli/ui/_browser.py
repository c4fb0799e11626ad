"""Opening an address that holds a secret."""

import html
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def opened_in_browser(address: str) -> Iterator[None]:
    """Every user of a machine can read a command's arguments, so the browser gets a private file instead."""
    with tempfile.TemporaryDirectory(prefix="kubesched-ui-") as folder:
        path, link = Path(folder, "open.html"), html.escape(address)
        path.touch(0o600)
        path.write_text(f'<meta http-equiv="refresh" content="0; url={link}"><a href="{link}">kubesched</a>')
        # Some browsers' commands return only when they are closed.
        threading.Thread(target=webbrowser.open, args=(path.as_uri(),), daemon=True).start()
        yield
