"""Detection of a GPU that the installed torch build can use."""

import re
from collections.abc import Sequence
from functools import cache

from blog_monitor.core.i18n import tr
from blog_monitor.core.progress import print_status

_ARCHITECTURE_PATTERN = re.compile(r"(sm|compute)_(\d+)(\d)([af]?)")


def query_usable_gpu_bytes() -> int:
    """Return the first GPU's total memory, or 0 if there is no GPU or torch has no kernels for it."""
    import torch

    if not torch.cuda.is_available():
        return 0
    properties = torch.cuda.get_device_properties(0)
    capability = (properties.major, properties.minor)
    if not has_kernels(capability, torch.cuda.get_arch_list()):
        _warn_unsupported_gpu(properties.name)
        return 0
    return int(properties.total_memory)


def has_kernels(capability: tuple[int, int], architectures: Sequence[str]) -> bool:
    """Whether a torch build for `architectures` runs on a GPU with the compute `capability`."""
    matches = list(filter(None, map(_ARCHITECTURE_PATTERN.fullmatch, architectures)))
    for match in matches:
        code_type, target, suffix = match[1], (int(match[2]), int(match[3])), match[4]
        if suffix == "a":  # Architecture-specific code.
            is_compatible = capability == target
        elif code_type == "sm" or suffix == "f":  # Binary or family-specific code: the same major version.
            is_compatible = capability >= target and capability[0] == target[0]
        else:  # The driver compiles PTX for any later GPU.
            is_compatible = capability >= target
        if is_compatible:
            return True
    return not matches  # A ROCm build lists no CUDA architecture.


@cache  # Both model selection and loading query the GPU.
def _warn_unsupported_gpu(gpu_name: str) -> None:
    print_status(
        tr(
            f"The installed torch has no kernels for the GPU {gpu_name}, so the CPU is used. "
            "On Kaggle, choose GPU T4 x2.",
            f"已安装的 torch 不支持 GPU {gpu_name}，将改用 CPU。在 Kaggle 上请选择 GPU T4 x2。",
        )
    )
