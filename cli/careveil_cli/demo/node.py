"""The `careveil` command, for a node that must end with the demo even if the demo is killed."""

import sys

from careveil.service.processes import stop_with_parent
from careveil_cli.main import main

if __name__ == "__main__":
    stop_with_parent(int(sys.argv.pop(1)))
    main()
