"""Prints those of its arguments, each NAME or NAME==VERSION, that this Python does not have."""

import sys
from importlib import metadata


def is_installed(requirement: str) -> bool:
    name, _, wanted = requirement.partition("==")
    try:
        found = metadata.version(name)
    except metadata.PackageNotFoundError:
        return False
    return wanted in ("", found)


if __name__ == "__main__":
    print(*(each for each in dict.fromkeys(sys.argv[1:]) if not is_installed(each)))
