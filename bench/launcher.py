"""Run a command, and print its seconds, peak resident bytes, CPU seconds and bytes read as JSON.

Linux starts a child's peak at the size of the process that spawned it. So commands are spawned from here, a
bare interpreter that is smaller than any of them, and never from a process that has held pixels.
"""

import os
import sys
import time


def main(command: list[str]) -> int:
    silence = (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ, file_actions=[silence]), 0)
    seconds = time.perf_counter() - start
    # A child's counts are added to its parent's when it ends.
    with open("/proc/self/io") as counts:
        read = int(counts.readline().removeprefix("rchar:"))
    print([seconds, usage.ru_maxrss * 1024, usage.ru_utime + usage.ru_stime, read])
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
