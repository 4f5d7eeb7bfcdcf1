"""Starts the `polywell` command that comes with the package."""

import os
import sys
from pathlib import Path

from polywell import _core


def main() -> None:
    command = Path(_core.__file__).parent / "bin" / "polywell"
    os.execv(command, ["polywell", *sys.argv[1:]])


if __name__ == "__main__":
    main()
