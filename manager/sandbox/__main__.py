"""`python -m manager.sandbox [PACKAGE...]` installs the sandbox's programs, and prints their folder."""

import sys

from manager.sandbox.programs import control_plane

if __name__ == "__main__":
    print(control_plane(*sys.argv[1:]))
