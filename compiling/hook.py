"""Put the compiled modules in the wheel. Where they cannot be built, the wheel is plain Python."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The shortcuts fit the C of this very mypy. Keep it as in requirements.lock.
_TOOLS = ["mypy==2.5.0", "msgspec", "setuptools", "xxhash"]


class CompileHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return _TOOLS if _is_wanted() else []

    def initialize(self, version: str, build_data: dict) -> None:
        self._directory = TemporaryDirectory()
        if not _is_wanted():
            return
        target = Path(self._directory.name, "_compiled")
        command = [sys.executable, Path(__file__).with_name("build.py"), *([] if version == "editable" else [target])]
        if subprocess.run(command, check=False).returncode:
            self.app.display_warning("Headwater could not be compiled, and will run as plain Python.")
        elif version != "editable":
            build_data["force_include"][str(target)] = "headwater_pipeline/_compiled"
            build_data.update(infer_tag=True, pure_python=False)

    def finalize(self, version: str, build_data: dict, artifact_path: str) -> None:
        self._directory.cleanup()


def _is_wanted() -> bool:
    return os.environ.get("HEADWATER_COMPILED") != "0"
