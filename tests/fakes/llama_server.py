"""The real llama-server on loopback, serving SmolLM2 converted to GGUF."""

import json
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import requests

_CI_INSTALL_DIRECTORY = Path(__file__).parents[2] / ".tools" / "llama.cpp" / "bin"
LLAMA_SERVER_PATH = shutil.which("llama-server") or shutil.which("llama-server", path=_CI_INSTALL_DIRECTORY)
NOT_INSTALLED_MESSAGE = "llama-server is not on PATH; conda-forge has it in the package llama.cpp"
_START_TIMEOUT_SECONDS = 120


def write_gguf(model_name: str, output_path: Path) -> None:
    """Convert a Llama-architecture model with SmolLM2's tokenizer to 8-bit GGUF."""
    import gguf
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    config, tokenizer, tokenizer_config = (
        json.loads(Path(hf_hub_download(model_name, name)).read_bytes())
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    head_counts = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(output_path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(head_counts["q_proj"])
    writer.add_head_count_kv(head_counts["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    control_tokens = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType["CONTROL" if token in control_tokens else "NORMAL"] for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer_config["chat_template"])

    tensor_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(hf_hub_download(model_name, "model.safetensors")).items():
        weights = tensor.float().numpy()
        # RoPE pairs adjacent dimensions in llama.cpp, and the two halves in transformers.
        if head_count := head_counts.get(name.split(".")[-2]):
            weights = (
                weights.reshape(head_count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
            )
        quantization_type = gguf.GGMLQuantizationType["Q8_0" if weights.ndim == 2 else "F32"]
        writer.add_tensor(
            tensor_names.get_name(name, (".weight",)),
            gguf.quantize(weights, quantization_type),
            raw_dtype=quantization_type,
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def run_llama_server(model_name: str, *arguments: str) -> Iterator[str]:
    """Yield the base URL of a server with four slots of 2,048 tokens."""
    with TemporaryDirectory() as directory:
        weights_path, log_path = Path(directory, "model.gguf"), Path(directory, "log")
        write_gguf(model_name, weights_path)
        command = [
            str(LLAMA_SERVER_PATH),
            "--model",
            str(weights_path),
            "--alias",
            model_name,
            "--host",
            "127.0.0.1",
        ]
        command += ["--port", "0", "--parallel", "4", "--ctx-size", "8192", *arguments]
        with (
            log_path.open("wb") as output,
            subprocess.Popen(command, stdout=output, stderr=output) as process,
        ):
            try:
                yield _wait_until_ready(process, log_path)
            finally:
                process.kill()


def _wait_until_ready(process: "subprocess.Popen[bytes]", log_path: Path) -> str:
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        url_match = re.search(r"listening on (http://[\d.:]+)", log_path.read_text(errors="replace"))
        if url_match and requests.get(f"{url_match[1]}/health", timeout=10).ok:
            return f"{url_match[1]}/v1"
        time.sleep(0.1)
    raise RuntimeError(f"llama-server did not start:\n{log_path.read_text(errors='replace')[-2000:]}")
