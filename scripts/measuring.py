"""What the benchmarks share: a command's time and memory."""
import json
import os
import subprocess
import sys
import threading
import time
from collections import namedtuple

EPDIFF = os.environ["EPDIFF"]
Cost = namedtuple("Cost", "seconds cpu_seconds megabytes output")


def peaks(process, found):
    """Notes the peak resident size of a process and of each below it."""
    try:
        with open(f"/proc/{process}/status") as status:
            found[process] = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        for thread in os.listdir(f"/proc/{process}/task"):
            with open(f"/proc/{process}/task/{thread}/children") as children:
                for child in children.read().split():
                    peaks(child, found)
    except (OSError, StopIteration):
        pass


def measure(*command, exits=0, **options):
    """Memory is the most that the peaks of processes which were alive together add up to."""
    started, most, done = time.perf_counter(), [0], threading.Event()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, **options)

    def watch():
        while not done.wait(0.1):
            found = {}
            peaks(process.pid, found)
            most[0] = max(most[0], sum(found.values()))

    threading.Thread(target=watch).start()
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    done.set()
    if os.waitstatus_to_exitcode(status) != exits:
        sys.exit(f"{command} ended with {os.waitstatus_to_exitcode(status)}:\n{output[-2000:].decode()}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, most[0] / 1024, output)


def median(runs, *command, **options):
    return sorted(measure(*command, **options) for _ in range(runs))[runs // 2]


def spent(*parts):
    """Seconds, over the trials of the last report."""
    with open("reports/latest/report.json") as file:
        timings = [trial["timing"] for trial in json.load(file)["trials"]]
    return sum(timing[f"{part}_seconds"] for timing in timings for part in parts)


def in_the_runtime():
    return spent("load", "prefill", "decode")


def record(*arguments):
    """Its cost, and that beside the time inside the runtime."""
    cost = measure(EPDIFF, "record", "--json", *arguments)
    floor = sum(snapshot["runtime_seconds"] for snapshot in json.loads(cost.output)["snapshots"])
    return cost, f"{cost.seconds / floor:.2f} x the runtime's calls"


def write(path, text):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w") as file:
        file.write(text)
    return path
