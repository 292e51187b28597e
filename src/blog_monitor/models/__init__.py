"""Model selection and loading. Importing this package loads neither torch nor LlamaIndex.

constraints.py describes the allowed steps, and generation.py passes them to a backend: torch_backend/ in this
process, or openai_backend/ on an OpenAI-compatible server.
"""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from blog_monitor.core.errors import ModelError
from blog_monitor.models.cache import model_cache
from blog_monitor.models.errors import build_load_error
from blog_monitor.models.selection import ModelUnavailableError, select_auto_model, select_model
from blog_monitor.settings import Settings

if TYPE_CHECKING:
    from llama_index.core.llms import LLM

__all__ = [
    "FOUR_BIT_QUANTIZATION",
    "ModelUnavailableError",
    "load_model",
    "probe_tool_calling",
    "release_models",
]

# Read when torch is imported. With the default of 300,000, a thread spins for milliseconds while it waits for
# one that another process has preempted, which makes inference ten times slower on a busy machine.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")

FOUR_BIT_QUANTIZATION: Mapping[str, Any] = {
    "load_in_4bit": True,
    "bnb_4bit_quant_type": "nf4",
    "bnb_4bit_use_double_quant": True,
    "bnb_4bit_compute_dtype": "float16",  # A T4 has no bfloat16.
}


@runtime_checkable
class _Probeable(Protocol):
    def probe_tool_calling(self) -> None: ...


def load_model(
    settings: Settings,
    *,
    quantization: Mapping[str, Any] = FOUR_BIT_QUANTIZATION,
    do_sample: bool = False,
    temperature: float = 0.7,
) -> "LLM":
    """Return the model that `settings` selects, cached for the process. Raises only ModelError.

    The keywords apply to a local model. `quantization` holds BitsAndBytesConfig arguments, used if the model
    does not fit the GPU in 16 bits; a pre-quantized checkpoint takes only the compute dtype. An x86 CPU
    uses int8 weights instead, unless it is empty. Decoding is greedy
    unless `do_sample` is set, and changing it does not reload the model.
    """
    model_name = select_model(settings)
    try:
        if settings.api_base:
            from blog_monitor.models.openai_backend.llm import load_server_model

            return load_server_model(settings)
        llm = model_cache.get_or_load_model(model_name, quantization)
    except ModelError:
        raise
    except Exception as error:
        raise build_load_error(model_name, error) from error
    llm.generate_kwargs = {"do_sample": do_sample, "temperature": temperature}
    return llm


def probe_tool_calling(llm: "LLM") -> bool:
    """Return whether `llm` supports native tool calls. This may send one chat request to a server."""
    if isinstance(llm, _Probeable):
        llm.probe_tool_calling()
    return llm.metadata.is_function_calling_model


def release_models() -> None:
    """Free the models' memory. The next `load_model` call selects and loads a model again."""
    select_auto_model.cache_clear()
    model_cache.unload_models()
