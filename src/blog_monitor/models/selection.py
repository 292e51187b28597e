"""Model selection, including the hardware detection for BLOG_MONITOR_MODEL=auto."""

import json
import platform
import shutil
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from blog_monitor.core.errors import ModelError
from blog_monitor.core.i18n import tr
from blog_monitor.models.gpu import query_usable_gpu_bytes
from blog_monitor.settings import Settings

GIB = 2**30
LARGE_MODEL = "unsloth/Qwen3-8B-bnb-4bit"
LARGE_MODEL_MIN_GPU_BYTES = 7.5 * GIB
# Required free memory. Only x86 CPUs have the int8 kernels.
INT8_MODEL_MEMORY_BYTES = {"Qwen/Qwen3-1.7B": 4 * GIB, "Qwen/Qwen3-0.6B": 2.75 * GIB}
FLOAT32_MODEL_MEMORY_BYTES = {"Qwen/Qwen3-1.7B": 9 * GIB, "Qwen/Qwen3-0.6B": 4 * GIB}
KAGGLE_INPUT_DIRECTORY = Path("/kaggle/input")
CGROUP_DIRECTORY = Path("/sys/fs/cgroup")

_LOCAL_EXTRA_MODULES = ("torch", "transformers", "accelerate", "llguidance")
_MAX_INPUT_DEPTH = 7  # models/<owner>/<slug>/<framework>/<variant>/<version>/<directory>
_QWEN3_8B_CONFIG = {"model_type": "qwen3", "hidden_size": 4096, "num_hidden_layers": 36}


class ModelUnavailableError(ModelError):
    """No model is configured or fits this machine. Not a failure: only rules decide on posts."""


def select_model(settings: Settings) -> str:
    """Return a Hugging Face model ID, a directory or a server's model name, without loading it."""
    if settings.model.lower() == "none":
        raise ModelUnavailableError(
            tr(
                "The model is disabled (BLOG_MONITOR_MODEL=none). Set it to auto to use one.",
                "模型已关闭（BLOG_MONITOR_MODEL=none）。如需使用，请把它设为 auto。",
            )
        )
    if settings.api_base or settings.model.lower() != "auto":
        return settings.model
    return select_auto_model()


@cache  # Loading a model reduces free memory, which must not change the result.
def select_auto_model() -> str:
    if not all(map(find_spec, _LOCAL_EXTRA_MODULES)):
        raise ModelUnavailableError(
            tr(
                "Running without a model. For one, install the [local] extra or set BLOG_MONITOR_API_BASE.",
                "本次未使用模型。如需使用，请安装 [local] 附加依赖，或设置 BLOG_MONITOR_API_BASE。",
            )
        )
    if get_gpu_memory_bytes() >= LARGE_MODEL_MIN_GPU_BYTES and find_spec("bitsandbytes"):
        return find_attached_model(KAGGLE_INPUT_DIRECTORY) or LARGE_MODEL
    free_bytes = get_free_memory_bytes()
    memory_bytes = INT8_MODEL_MEMORY_BYTES if is_x86_cpu() else FLOAT32_MODEL_MEMORY_BYTES
    for model_name, required_bytes in memory_bytes.items():
        if free_bytes >= required_bytes:
            return model_name
    free_gib, required_gib = f"{free_bytes / GIB:.1f}", f"{min(memory_bytes.values()) / GIB:.1f}"
    raise ModelUnavailableError(
        tr(
            f"Running without a model: {free_gib} GiB of memory is free and the smallest "
            f"needs {required_gib} GiB. Set BLOG_MONITOR_API_BASE to use a model server.",
            f"本次未使用模型，因为可用内存只有 {free_gib} GiB，最小的模型也需要 {required_gib} GiB。"
            "可设置 BLOG_MONITOR_API_BASE 改用模型服务。",
        )
    )


def is_x86_cpu() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def has_gpu_driver() -> bool:
    return bool(shutil.which("nvidia-smi")) or Path("/dev/nvidiactl").exists()


def get_gpu_memory_bytes() -> int:
    """Return the total memory of a usable GPU, or 0. Imports torch only if a driver is present."""
    if not has_gpu_driver():
        return 0
    try:
        return query_usable_gpu_bytes()
    except (ImportError, OSError, RuntimeError):  # Loading raises the same error and reports it.
        return 0


def get_free_memory_bytes() -> int:
    """Return the available memory, capped by the container's cgroup limit."""
    import psutil

    files = (CGROUP_DIRECTORY / "memory.max", CGROUP_DIRECTORY / "memory" / "memory.limit_in_bytes")
    limits = (file.read_text().strip() for file in files if file.is_file())
    return min([int(psutil.virtual_memory().available), *(int(limit) for limit in limits if limit.isdigit())])


def find_attached_model(input_directory: Path) -> str | None:
    """Find a Qwen3-8B checkpoint by its config.json, since mount points vary. Prefer a 4-bit one."""
    unquantized_path = None
    for depth in range(1, _MAX_INPUT_DEPTH + 1):
        for file in sorted(input_directory.glob("*/" * depth + "config.json")):
            try:
                config = json.loads(file.read_bytes())
                is_qwen = _QWEN3_8B_CONFIG.items() <= config.items() and any(
                    file.parent.glob("*.safetensors")
                )
                quantization_method = config.get("quantization_config", {}).get("quant_method")
            except (OSError, ValueError, AttributeError):
                continue
            if is_qwen and quantization_method == "bitsandbytes":
                return str(file.parent)
            if is_qwen and not quantization_method:
                unquantized_path = unquantized_path or str(file.parent)
    return unquantized_path
