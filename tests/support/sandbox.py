"""Isolates a test or benchmark from the user's own channels and state."""

import os
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from tempfile import TemporaryDirectory
from unittest.mock import patch


@contextmanager
def isolate_environment() -> Iterator[None]:
    """Clear the environment, and use an empty data directory and working directory, which have no .env."""
    with TemporaryDirectory() as directory, chdir(directory), patch.dict(os.environ, clear=True):
        os.environ["BLOG_MONITOR_HOME"] = directory
        yield
