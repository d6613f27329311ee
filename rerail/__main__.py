"""The entry point of the `rerail` command."""

import os
import sys

from rerail.supervisor import signals


def main() -> None:
    signals.hold()  # until a pool has its handlers, a HUP or a TTIN would kill or stop it
    from rerail import arguments

    arguments.receive()
    if "_RERAIL_HANDOVER" in os.environ:  # a supervisor that has re-executed itself to reload
        from rerail.supervisor.main import resume

        sys.exit(resume())
    from rerail.cli.main import main as command_line

    command_line()


if __name__ == "__main__":
    main()
