"""Python imports this as it starts, because the launcher puts this directory first on PYTHONPATH."""

import importlib
import sys
from pathlib import Path


def _instrument() -> None:
    try:
        import headwater

        headwater.instrument()
    except Exception as error:
        print(
            f"headwater: nothing is captured in {sys.executable}; is headwater-sdk installed there? ({error})",
            file=sys.stderr,
        )


def _run_hidden_sitecustomize() -> None:
    """Run the `sitecustomize` that this one is in front of, if there is one, and let it take this one's place."""
    ours = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    try:
        _run_hidden_sitecustomize()
    finally:
        _instrument()
