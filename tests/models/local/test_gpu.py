import pytest

from reread.models.connect import open_model
from reread.models.local import gpu


@pytest.fixture
def nvidia(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu.shutil, "which", lambda name: name if name == "nvidia-smi" else None)
    monkeypatch.setattr(gpu, "_AMD_DEVICE", tmp_path / "kfd")
    for name in ("REREAD_LLAMA_SERVER", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.engine
async def test_an_engine_on_the_cpu_gives_the_command_for_the_gpu(local_model, nvidia):
    notices = []
    async with open_model(local_model, notify=notices.append):
        assert "-m pip install xllamacpp==" in notices[-1] and "/cu128" in notices[-1]


@pytest.mark.parametrize("setting", [("REREAD_LLAMA_SERVER", "bundled"), ("CUDA_VISIBLE_DEVICES", "")])
def test_a_user_who_chose_the_cpu_is_not_told(nvidia, monkeypatch, setting):
    monkeypatch.setenv(*setting)
    assert gpu.unused_gpu_notice() == ""


def test_the_build_follows_the_machine(nvidia, monkeypatch):
    monkeypatch.setattr(gpu.shutil, "which", lambda name: None)
    assert gpu.unused_gpu_notice() == ""
    gpu._AMD_DEVICE.touch()
    assert "AMD GPU" in gpu.unused_gpu_notice() and "/vulkan" in gpu.unused_gpu_notice()
