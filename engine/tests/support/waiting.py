"""Waiting for something to happen, in a way that does not depend on how fast or how busy the machine is."""

import time

# Seconds before a wait is given up. It is there to end a test that hangs, and no passing test comes near it.
PATIENCE = 900


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
