"""The processor time of another process."""

import time

import psutil


def cpu_seconds(pid: int) -> float:
    """To the nanosecond where the system says, since an idle node uses less than its usual unit."""
    if psutil.LINUX:
        return time.clock_gettime(~pid << 3 | 2)  # what `clock_getcpuclockid` gives
    return sum(psutil.Process(pid).cpu_times()[:2])


def share_of_a_core(pid: int, seconds: float) -> float:
    """Over the next so many seconds."""
    before = cpu_seconds(pid)
    time.sleep(seconds)
    return (cpu_seconds(pid) - before) / seconds
