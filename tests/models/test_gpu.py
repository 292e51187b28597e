from types import SimpleNamespace

import pytest

from blog_monitor.models import gpu, selection
from blog_monitor.models.selection import GIB, LARGE_MODEL
from tests.fakes.models import TEST_MODEL_ID

CUDA_128_ARCHITECTURES = ["sm_70", "sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.mark.parametrize(
    ("capability", "architectures", "expected"),
    [
        ((6, 0), CUDA_128_ARCHITECTURES, False),
        ((7, 5), CUDA_128_ARCHITECTURES, True),
        ((8, 9), ["sm_86"], True),
        ((8, 0), ["sm_86"], False),
        ((9, 0), ["sm_86"], False),
        ((12, 0), ["sm_90", "compute_90"], True),
        ((6, 0), ["sm_70", "compute_70"], False),
        ((10, 3), ["sm_100"], True),
        ((9, 0), ["sm_90a"], True),
        ((10, 3), ["sm_100a", "compute_90a"], False),
        ((12, 0), ["compute_100f"], False),
        ((9, 4), ["gfx90a", "gfx942"], True),
    ],
)
def test_kernel_compatibility(capability, architectures, expected):
    assert gpu.has_kernels(capability, architectures) == expected


@pytest.fixture
def install_fake_gpu(monkeypatch, tmp_path):
    import torch

    def install_fake_gpu(name, major, minor):
        properties = SimpleNamespace(name=name, major=major, minor=minor, total_memory=16 * GIB)
        cuda = SimpleNamespace(
            is_available=lambda: True,
            get_device_properties=lambda index: properties,
            get_arch_list=lambda: CUDA_128_ARCHITECTURES,
        )
        for function_name, function in vars(cuda).items():
            monkeypatch.setattr(torch.cuda, function_name, function)

    monkeypatch.setattr(selection.shutil, "which", lambda name: name)
    monkeypatch.setattr(selection, "get_free_memory_bytes", lambda: 30 * GIB)
    monkeypatch.setattr(selection, "KAGGLE_INPUT_DIRECTORY", tmp_path)
    gpu._warn_unsupported_gpu.cache_clear()
    return install_fake_gpu


@pytest.mark.parametrize(
    ("device", "expected_model"),
    [(("Tesla T4", 7, 5), LARGE_MODEL), (("Tesla P100", 6, 0), "Qwen/Qwen3-1.7B")],
)
def test_auto_model_ignores_unsupported_gpu(install_fake_gpu, capsys, device, expected_model):
    install_fake_gpu(*device)
    assert selection.select_auto_model.__wrapped__() == expected_model
    assert ("no kernels" in capsys.readouterr().err) == (expected_model != LARGE_MODEL)


@pytest.mark.model
def test_named_model_loads_on_cpu_with_unsupported_gpu(install_fake_gpu):
    from blog_monitor.models.torch_backend.loader import load_torch_model

    install_fake_gpu("Tesla P100", 6, 0)
    assert load_torch_model(TEST_MODEL_ID, {})._model.device.type == "cpu"
