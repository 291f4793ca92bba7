"""Pressing Ctrl-C from a test."""

import signal
import threading
import time
from contextlib import contextmanager

WORK = 0.3  # CPU seconds, which do not pass while a busy machine keeps this process waiting


@contextmanager
def ctrl_c(when):
    """Send this process a real SIGINT once `when()` is true. Gives a list, which is empty until the signal is seen."""
    seen, ended = [], threading.Event()

    def handle(number, frame):
        seen.append(number)
        signal.default_int_handler(number, frame)

    def press():
        while not ended.wait(0.01):
            if when():
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                return

    # A background job starts with the signal ignored, so it needs a handler in any case.
    previous, finger = signal.signal(signal.SIGINT, handle), threading.Thread(target=press)
    finger.start()
    try:
        yield seen
    finally:
        ended.set()
        finger.join()
        signal.signal(signal.SIGINT, previous)


def interrupt(call):
    """Press Ctrl-C during a call. If the machine is fast enough to finish it first, the call is made again."""
    start = time.process_time()
    with ctrl_c(lambda: time.process_time() > start + WORK) as seen:
        while not seen:
            call()
