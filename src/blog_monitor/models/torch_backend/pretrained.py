"""Model file loading for transformers, whose progress bars have a switch of their own."""

from collections.abc import Callable

from transformers.utils.logging import disable_progress_bar

from blog_monitor.models.download import is_interactive, load_model_files


def load_pretrained[T](model_name: str, load: Callable[..., T], *quiet_loggers: str) -> T:
    if not is_interactive():
        disable_progress_bar()
    return load_model_files(model_name, load, "bitsandbytes", *quiet_loggers)
