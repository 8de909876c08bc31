"""The SDK's own command line, for environments that have no `headwater` command."""

import importlib
import sys

_COMMANDS = {"run": "headwater.launcher", "replay": "headwater.replaying.commands"}

if __name__ == "__main__":
    command = "".join(sys.argv[1:2])
    if command not in _COMMANDS:
        asked = sys.argv[1:] in (["-h"], ["--help"])
        usage = (
            "usage: python -m headwater run [OPTIONS] CMD...\n       python -m headwater replay {test,diff,show} ..."
        )
        print(usage, file=sys.stdout if asked else sys.stderr)
        sys.exit(0 if asked else 2)
    sys.exit(importlib.import_module(_COMMANDS[command]).main(sys.argv[2:]))
