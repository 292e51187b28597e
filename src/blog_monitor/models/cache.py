"""The process-wide cache of loaded models and of values derived from them."""

import gc
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from blog_monitor.models.embeddings import Embedder
    from blog_monitor.models.openai_backend.request_fields import RequestFieldPolicy
    from blog_monitor.models.torch_backend.llm import TorchLLM


@dataclass
class ModelCache:
    local_model: "TorchLLM | None" = None
    quantization: Mapping[str, Any] = field(default_factory=dict)  # What `local_model` was loaded with.
    embedder: "Embedder | None" = None
    # By base URL and model name. Survives `unload_models`, so that `watch` does not resend rejected fields.
    field_policies: dict[tuple[str, str], "RequestFieldPolicy"] = field(default_factory=dict)

    def get_or_load_model(self, model_name: str, quantization: Mapping[str, Any]) -> "TorchLLM":
        llm = self.local_model
        if llm is None or llm.model_name != model_name or self.quantization != quantization:
            from blog_monitor.models.torch_backend.loader import load_torch_model

            self._unload_local_model()  # Two models may not fit in memory.
            llm = self.local_model = load_torch_model(model_name, quantization)
            self.quantization = dict(quantization)
        return llm

    def get_or_load_embedder(self) -> "Embedder":
        if self.embedder is None:
            from blog_monitor.models.embeddings import load_embedder

            self.embedder = load_embedder()
        return self.embedder

    def unload_models(self) -> None:
        self.embedder = None
        self._unload_local_model()

    def _unload_local_model(self) -> None:
        if self.local_model is not None:
            self.local_model.unload_weights()
            self.local_model = None
            gc.collect()
            sys.modules["torch"].cuda.empty_cache()


model_cache = ModelCache()
