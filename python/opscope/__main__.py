"""The `opscope` command: replaces this interpreter with the native program."""

import os
import signal
import sys
from typing import NoReturn


def _undo_locale_coercion() -> None:
    """In the C locale Python sets LC_CTYPE, which a profiled program must not inherit."""
    try:
        with open("/proc/self/environ", "rb") as file:
            at_exec = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
    except OSError:
        return
    if b"LC_CTYPE" in at_exec:
        os.environb[b"LC_CTYPE"] = at_exec[b"LC_CTYPE"]
    else:
        os.environb.pop(b"LC_CTYPE", None)


def main() -> NoReturn:
    program = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", "opscope")
    _undo_locale_coercion()
    # Python ignores these, and an ignored signal stays ignored across exec.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execv(program, [program, *sys.argv[1:]])
    except OSError as error:
        print(f"opscope: cannot run {program}: {error.strerror}; reinstall it", file=sys.stderr)
        sys.exit(125)


if __name__ == "__main__":
    main()
