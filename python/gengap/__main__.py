"""The `gengap` command."""

import os
import shutil
import signal
import sys
import sysconfig

from . import _native


def main() -> int:
    # Python's own handler would never get its turn while the command runs.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    program = sys.argv[0]
    if program.endswith("__main__.py"):
        program = shutil.which("gengap", path=sysconfig.get_path("scripts")) or program
    return _native.command(os.path.abspath(program), ["gengap", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
