"""The name that the extension gives a thread at its first event."""

import threading


def current_name() -> str | None:
    # Not current_thread(), which would register a foreign thread as "Dummy-N" for good.
    ident = threading.get_ident()
    return next((thread.name for thread in threading.enumerate() if thread.ident == ident), None)
