"""Find the folder that holds the journal, the reasoning memory and converted models."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """Return `REREAD_HOME`, or else the platform's data directory. It may not exist yet."""
    if chosen := os.environ.get("REREAD_HOME"):
        return Path(chosen).expanduser()
    return platformdirs.user_data_path("reread", appauthor=False)
