import json

import pytest

from blog_monitor.models import ModelUnavailableError, selection
from blog_monitor.models.selection import GIB, select_model
from blog_monitor.settings import load_settings

QWEN3_8B_CONFIG = {"model_type": "qwen3", "hidden_size": 4096, "num_hidden_layers": 36}
FOUR_BIT_CONFIG = {"quantization_config": {"quant_method": "bitsandbytes"}}


@pytest.fixture
def select_for_hardware(monkeypatch, tmp_path):
    def select_with_memory(gpu_gib, memory_gib):
        monkeypatch.setattr(selection, "get_gpu_memory_bytes", lambda: gpu_gib * GIB)
        monkeypatch.setattr(selection, "get_free_memory_bytes", lambda: memory_gib * GIB)
        return select_model(load_settings(model="auto"))

    monkeypatch.setattr(selection, "KAGGLE_INPUT_DIRECTORY", tmp_path)
    selection.select_auto_model.cache_clear()
    yield select_with_memory
    selection.select_auto_model.cache_clear()


def write_checkpoint(directory, config):
    directory.mkdir(parents=True)
    (directory / "config.json").write_text(json.dumps(config))
    (directory / "model.safetensors").touch()
    return str(directory)


@pytest.mark.parametrize(
    ("machine", "gpu_gib", "memory_gib", "expected"),
    [
        ("x86_64", 15, 30, "unsloth/Qwen3-8B-bnb-4bit"),
        ("x86_64", 0, 4, "Qwen/Qwen3-1.7B"),
        ("AMD64", 0, 3, "Qwen/Qwen3-0.6B"),
        ("aarch64", 0, 30, "Qwen/Qwen3-1.7B"),
        ("aarch64", 0, 6, "Qwen/Qwen3-0.6B"),
    ],
)
def test_auto_selects_largest_model_that_fits(
    select_for_hardware, monkeypatch, machine, gpu_gib, memory_gib, expected
):
    monkeypatch.setattr("platform.machine", lambda: machine)
    assert select_for_hardware(gpu_gib, memory_gib) == expected


def test_insufficient_memory_raises_with_remedy(select_for_hardware):
    with pytest.raises(ModelUnavailableError, match="BLOG_MONITOR_API_BASE"):
        select_for_hardware(0, 2)


@pytest.mark.parametrize(
    "mount_path", ["qwen", "models/owner/qwen3-8b-unsloth-bnb-4bit/transformers/default/1"]
)
def test_attached_4_bit_checkpoint_is_found_at_any_depth(select_for_hardware, tmp_path, mount_path):
    write_checkpoint(tmp_path / "a-smaller-one", QWEN3_8B_CONFIG | FOUR_BIT_CONFIG | {"hidden_size": 1024})
    write_checkpoint(tmp_path / "a-whole-one", QWEN3_8B_CONFIG)
    write_checkpoint(tmp_path / "data", ["not a model"])
    expected = write_checkpoint(tmp_path / mount_path, QWEN3_8B_CONFIG | FOUR_BIT_CONFIG)
    assert select_for_hardware(15, 30) == expected
