"""Multilingual text embeddings from a static model: a text's vector is the mean of its tokens' rows."""

import logging
import re
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from tokenizers import Tokenizer

from blog_monitor.core.errors import ModelError
from blog_monitor.core.i18n import tr
from blog_monitor.core.scores import MAX_SCORED_TEXT_LENGTH
from blog_monitor.core.text import replace_surrogates
from blog_monitor.models.download import load_model_files
from blog_monitor.models.errors import summarize_exception

logger = logging.getLogger(__name__)

type Array = Any  # A numpy array. mypy does not analyze numpy.

EMBEDDING_MODEL = "minishlab/potion-multilingual-128M"

_TEXTS_PER_BATCH = 500
# Each row read maps nearby pages of the 512 MB file. Reopening the file releases them.
_ROWS_PER_MAPPING = 500
_LINK = re.compile(r"https?://[!-~]+")


class Embedder:
    def __init__(self, model_name: str, *, local_files_only: bool) -> None:
        def get_file_path(filename: str) -> str:
            if Path(model_name).is_dir():
                return str(Path(model_name, filename))
            return hf_hub_download(model_name, filename, local_files_only=local_files_only)

        self._weights_path = get_file_path("model.safetensors")
        with safe_open(self._weights_path, "numpy") as weights:
            self._dimension: int = weights.get_slice("embeddings").get_shape()[1]
        self._tokenizer = Tokenizer.from_file(get_file_path("tokenizer.json"))

    def embed_texts(self, texts: Sequence[str]) -> Array:
        """Return a float32 matrix with a unit row per text. The row of a text without tokens is zero."""
        vectors = np.zeros((len(texts), self._dimension), dtype=np.float32)
        for start in range(0, len(texts), _TEXTS_PER_BATCH):
            token_ids = [self._tokenize_text(text) for text in texts[start : start + _TEXTS_PER_BATCH]]
            vocabulary = sorted(set().union(*token_ids))
            rows = self._read_rows(vocabulary)
            row_indices = {token_id: index for index, token_id in enumerate(vocabulary)}
            for index, ids in enumerate(token_ids, start):
                vectors[index] = rows[[row_indices[token_id] for token_id in ids]].sum(axis=0)
        return normalize_rows(vectors)

    def _tokenize_text(self, text: str) -> list[int]:
        text = replace_surrogates(_LINK.sub(" ", text[:MAX_SCORED_TEXT_LENGTH])).strip()
        token_ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return token_ids

    def _read_rows(self, token_ids: list[int]) -> Array:
        rows = np.empty((len(token_ids), self._dimension), dtype=np.float32)
        for batch in batched(enumerate(token_ids), _ROWS_PER_MAPPING):
            with safe_open(self._weights_path, "numpy") as weights:
                table = weights.get_slice("embeddings")
                for index, token_id in batch:
                    rows[index] = table[token_id : token_id + 1]
        return rows


def load_embedder() -> Embedder:
    """Load the embedding model, downloading it on first use. Raises only ModelError."""
    try:
        return load_model_files(EMBEDDING_MODEL, Embedder)
    except Exception as error:
        logger.debug("Loading embedding model %s failed", EMBEDDING_MODEL, exc_info=True)
        raise ModelError(
            tr(
                f"The embedding model {EMBEDDING_MODEL} could not be loaded ({summarize_exception(error)}). "
                "Check the network and the free disk space, or set HF_ENDPOINT to a mirror.",
                f"无法加载嵌入模型 {EMBEDDING_MODEL}（{summarize_exception(error)}）。"
                "请检查网络和磁盘空间，或把 HF_ENDPOINT 设为镜像 URL。",
            )
        ) from error


def normalize_rows(vectors: Array) -> Array:
    """Scale each row to unit length. A zero row stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
