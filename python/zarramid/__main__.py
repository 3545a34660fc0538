"""The `zarramid` command."""

import sys

from zarramid import _core


def main() -> int:
    try:
        return _core.main(sys.argv, sys.executable or None)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
