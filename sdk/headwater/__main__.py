"""The SDK's own command line, for environments that have no `headwater` command."""

import sys

from headwater.launcher import main

if __name__ == "__main__":
    if sys.argv[1:2] != ["run"]:
        asked = sys.argv[1:] in (["-h"], ["--help"])
        print("usage: python -m headwater run [OPTIONS] CMD...", file=sys.stdout if asked else sys.stderr)
        sys.exit(0 if asked else 2)
    sys.exit(main(sys.argv[2:]))
