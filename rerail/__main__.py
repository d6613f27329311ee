"""The entry point of the `rerail` command."""

import os
import sys


def main() -> None:
    if "_RERAIL_HANDOVER" in os.environ:  # a supervisor that has re-executed itself to reload
        from rerail.supervisor.main import resume

        sys.exit(resume())
    if "run" in sys.argv[1:2]:
        from rerail.supervisor.signals import hold

        hold()  # until there are handlers, a HUP or a TTIN would kill or stop the process
    from rerail.cli.main import main as command_line

    command_line()


if __name__ == "__main__":
    main()
