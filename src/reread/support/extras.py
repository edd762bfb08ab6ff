"""Check for optional dependencies."""

from importlib.util import find_spec

from reread.errors import InputError

_MODULES = {
    "local": ("xllamacpp", "huggingface_hub", "gguf", "numpy"),
    "eval": ("numpy", "pyarrow", "huggingface_hub", "matplotlib"),
    "ocr": ("rapidocr", "onnxruntime"),
    "mcp": ("mcp",),
    "redis": ("redis",),
}


def missing_extra(extra: str, purpose: str) -> str:
    """Say how to install `extra`, or return an empty string if its packages are installed."""
    if missing := [module for module in _MODULES[extra] if find_spec(module) is None]:
        return (
            f"{purpose} needs the [{extra}] extra ({', '.join(missing)} not installed). "
            f'In a clone of reread, run: pip install ".[{extra}]". '
            f'For a wheel or a git repository, run: pip install "reread[{extra}] @ URL"'
        )
    return ""


def require_extra(extra: str, purpose: str) -> None:
    """Refuse with the install line unless the packages of `extra` are installed."""
    if remedy := missing_extra(extra, purpose):
        raise InputError(remedy)
