"""Conversion of model library exceptions to one-line messages with a remedy."""

from collections.abc import Iterator

from blog_monitor.core.errors import ModelError, MonitorError
from blog_monitor.core.i18n import tr
from blog_monitor.core.redaction import redact_secrets
from blog_monitor.core.text import truncate_to_width

CONFIGURATION_ERROR = "configuration_error"


class ModelConfigurationError(ModelError):
    """A failure that a retry cannot resolve, such as a rejected API key or an unknown model name."""


class PromptTooLongError(ModelError):
    """The prompt exceeded the context window or the available memory. A shorter one may succeed."""


def get_failure_code(error: BaseException | None) -> str | None:
    """Return the `reason_code` of the fallback decision that `error` causes."""
    return CONFIGURATION_ERROR if isinstance(error, ModelConfigurationError) else None


def summarize_exception(error: BaseException) -> str:
    if isinstance(error, MonitorError):
        return str(error)
    return truncate_to_width(redact_secrets(f"{type(error).__name__}: {error}"), 200).rstrip(":")


def is_out_of_memory(error: BaseException) -> bool:
    text = str(error).lower()
    return isinstance(error, MemoryError) or "out of memory" in text or "allocate memory" in text


def build_load_error(model_name: str, error: BaseException) -> ModelError:
    causes = list(_iterate_causes(error))
    type_names = " ".join(base.__name__ for cause in causes for base in type(cause).__mro__)
    status_codes = {getattr(getattr(cause, "response", None), "status_code", None) for cause in causes}
    if isinstance(error, ImportError):
        return ModelConfigurationError(
            tr(
                f"The model {model_name} needs a library that is missing or broken "
                f"({summarize_exception(error)}). "
                "Install this project with its [local] extra.",
                f"模型 {model_name} 所需的库缺失或已损坏（{summarize_exception(error)}）。"
                "请安装本项目的 [local] 附加依赖。",
            )
        )
    if is_out_of_memory(error):
        return ModelError(
            tr(
                f"The model {model_name} does not fit in memory. Set BLOG_MONITOR_MODEL to a smaller one.",
                f"内存不足，无法加载模型 {model_name}。请用 BLOG_MONITOR_MODEL 换一个更小的模型。",
            )
        )
    if status_codes & {401, 403, 404} or "HFValidationError" in type_names:
        return ModelConfigurationError(
            tr(
                f"The model {model_name} is neither a local directory nor an accessible "
                "Hugging Face model ID. Check the name, or choose another with BLOG_MONITOR_MODEL.",
                f"模型 {model_name} 既不是本地目录，也无法从 Hugging Face 获取。"
                "请检查名称，或用 BLOG_MONITOR_MODEL 换一个模型。",
            )
        )
    if any(keyword in type_names for keyword in ("LocalEntryNotFound", "Connect", "Timeout", "HTTPError")):
        return ModelError(
            tr(
                f"The model {model_name} could not be downloaded. Check the network, "
                "set HF_ENDPOINT to a mirror, or set BLOG_MONITOR_MODEL to a local model directory.",
                f"无法下载模型 {model_name}。请检查网络，或把 HF_ENDPOINT 设为镜像 URL，"
                "也可以把 BLOG_MONITOR_MODEL 设为模型所在的目录。",
            )
        )
    return ModelError(
        tr(
            f"The model {model_name} could not be loaded ({summarize_exception(error)}). "
            "Set BLOG_MONITOR_MODEL to another model.",
            f"无法加载模型 {model_name}（{summarize_exception(error)}）。"
            "请用 BLOG_MONITOR_MODEL 换一个模型。",
        )
    )


def _iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
