"""Callers that ask without a pause, and never retry."""

import threading
from contextlib import contextmanager

import httpx


def new_connections(url):
    return httpx.Client(base_url=url, headers={"Connection": "close"}, trust_env=False, timeout=60)


@contextmanager
def load(connect, ask, callers):
    """Yields a growing list of what `ask(client)` returned or raised. Each caller has a client from `connect()`."""
    outcomes, done = [], threading.Event()

    def call():
        with connect() as client:
            while not done.is_set():
                try:
                    outcomes.append(ask(client))
                except Exception as error:
                    outcomes.append(repr(error))
                    done.wait(0.05)

    threads = [threading.Thread(target=call) for _ in range(callers)]
    for thread in threads:
        thread.start()
    try:
        yield outcomes
    finally:
        done.set()
        for thread in threads:
            thread.join()
