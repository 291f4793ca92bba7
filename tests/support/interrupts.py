"""Pressing Ctrl-C from a test."""

import signal
import threading
from contextlib import contextmanager


@contextmanager
def ctrl_c(after=0.3):
    """Send this process a real SIGINT. A background job starts with that signal ignored, so set the handler too."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(after, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, previous)
