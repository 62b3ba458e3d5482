"""Tell the user once that kernels are being compiled, in whichever local process that happens."""

import logging
from functools import cache
from threading import Thread
from typing import Any

logger = logging.getLogger(__name__)

parent_event: Any = None
"""In a worker: the event that its parent listens to, and then says it for all."""


@cache
def say_compiling() -> None:
    if parent_event is None:
        logger.info("Compiling code for this machine. Later runs reuse it.")
    else:
        parent_event.set()


def listen(event: Any) -> None:
    def relay() -> None:
        event.wait()
        say_compiling()

    Thread(target=relay, daemon=True).start()
