"""Resolution of model files from a local directory, the download cache or the Hugging Face Hub."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from huggingface_hub.utils.tqdm import disable_progress_bars

from blog_monitor.core.signals import interruptible


def load_model_files[T](model_name: str, load: Callable[..., T], *quiet_loggers: str) -> T:
    """Call `load(source, local_files_only=...)`, using the network only if a file is missing on disk."""
    directory = Path(model_name).expanduser()
    with _configure_download("huggingface_hub", *quiet_loggers):
        if directory.is_dir():
            return load(str(directory), local_files_only=True)
        with suppress(OSError):
            return load(model_name, local_files_only=True)
        return load(model_name, local_files_only=False)


def is_interactive() -> bool:
    return sys.stderr.isatty() or "ipykernel" in sys.modules


@contextmanager
def _configure_download(*quiet_loggers: str) -> Iterator[None]:
    """Hide progress bars when non-interactive, silence `quiet_loggers` and make Ctrl-C immediate."""
    with ExitStack() as exit_stack:
        if not is_interactive():
            disable_progress_bars()
        for logger in map(logging.getLogger, quiet_loggers):
            exit_stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        with interruptible():
            yield
