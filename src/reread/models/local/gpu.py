"""Find a GPU that the bundled engine leaves unused, and say how to install the build that uses it."""

import os
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

from reread.models.local.installed import SERVER_VARIABLE

_BUILDS = "https://xorbitsai.github.io/xllamacpp/whl"
_AMD_DEVICE = Path("/dev/kfd")


def unused_gpu_notice() -> str:
    """Return the advice for an engine that runs on the CPU, or nothing if the machine has no GPU."""
    if os.environ.get(SERVER_VARIABLE):
        return ""
    if shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        maker, build = "NVIDIA", "cu128"  # This build takes older cards and drivers than the newest does.
    elif _AMD_DEVICE.exists():
        maker, build = "AMD", "vulkan"  # The ROCm builds cover only some cards.
    else:
        return ""
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    return (
        f"The model runs on the CPU, though this machine has an {maker} GPU. To use it, run: {python} -m pip "
        f"install xllamacpp=={version('xllamacpp').partition('+')[0]} --force-reinstall --no-deps "
        f"--index-url {_BUILDS}/{build} (to stay on the CPU, set {SERVER_VARIABLE} to bundled)"
    )
