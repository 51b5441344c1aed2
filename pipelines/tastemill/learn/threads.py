"""Guards for fits that run side by side on the threads of one worker."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

# Hold it while importing scikit-learn. Its modules import each other in circles, which fails when two threads enter
# at different points.
IMPORT_LOCK = threading.RLock()

_limit_lock = threading.Lock()
_active_limit = ExitStack()
_limit_users = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread.

    The cluster already fills the cores, and a threaded sum would round differently on another machine.
    The limit is one for the whole process, so the first thread to enter sets it and the last to leave lifts it.
    """
    global _limit_users
    with _limit_lock:
        if not _limit_users:
            controller = _threadpool_controller(len(sys.modules))
            _active_limit.enter_context(controller.limit(limits=1, user_api="blas"))
        _limit_users += 1
    try:
        yield
    finally:
        with _limit_lock:
            _limit_users -= 1
            if not _limit_users:
                _active_limit.close()


@lru_cache(1)
def _threadpool_controller(imported_modules: int) -> Any:
    """Find the loaded BLAS libraries. That takes milliseconds, so it is done again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
