"""Check for optional dependencies."""

from importlib.util import find_spec

from reread.errors import InputError

_MODULES = {
    "local": ("xllamacpp", "huggingface_hub", "gguf", "numpy", "psutil"),
    "eval": ("numpy", "pyarrow", "huggingface_hub", "matplotlib", "jinja2"),
    "redis": ("redis",),
}


def require_extra(extra: str, purpose: str) -> None:
    """Refuse with the install line unless the packages of `extra` are installed."""
    if missing := [module for module in _MODULES[extra] if find_spec(module) is None]:
        raise InputError(
            f"{purpose} needs the [{extra}] extra ({', '.join(missing)} not installed). "
            f'In a clone of reread, run: pip install ".[{extra}]"'
        )
