"""Runs zonefall and Chaos Toolkit at once against one loopback server with known outages.

Prints a Markdown table, and fails if zonefall misses one of the figures that docs/figures.md states.
"""

import asyncio
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

RATE = 50
TIMEOUT = 2.0
LENGTHS = [0.05, 0.05, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0]
# Hangs that end before the timeout. To report one is to report an outage that did not happen.
DECOYS = [0.5, 1.0, 1.5]
# Quiet at both ends, for the probers to start in and to see the last recovery.
MARGIN = 4.0
# A report this near to an outage is a report of that outage.
NEAR = 2 / RATE

Span = tuple[float, float]


@dataclass
class Trouble:
    """What the server does, for how many seconds, and how long it is healthy afterwards."""

    kind: str
    length: float
    rest: float


def plan(seed: int) -> list[Trouble]:
    chance = random.Random(seed)
    troubles = [(kind, length) for kind in ("refuse", "503") for length in LENGTHS]
    troubles += [("hang", length) for length in DECOYS + [TIMEOUT + more for more in LENGTHS]]
    chance.shuffle(troubles)
    return [Trouble(kind, length, chance.uniform(1.0, 1.5)) for kind, length in troubles]


class Server:
    """Answers 200, except while it acts out a trouble."""

    def __init__(self) -> None:
        self.port = 0
        self.status = 200
        self.awake = asyncio.Event()
        self.awake.set()

    async def listen(self) -> None:
        self.listener = await asyncio.start_server(self.answer, "127.0.0.1", self.port)
        self.port = self.listener.sockets[0].getsockname()[1]

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            await reader.readuntil(b"\r\n\r\n")
            await self.awake.wait()
            writer.write(b"HTTP/1.1 %d X\r\ncontent-length: 0\r\n\r\n" % self.status)
        except (asyncio.IncompleteReadError, ConnectionError):
            pass  # The prober has given up.
        writer.close()

    async def suffer(self, trouble: Trouble) -> Span:
        """Gives the time in which a probe that starts must fail, which may be none."""
        if trouble.kind == "refuse":
            self.listener.close()
        elif trouble.kind == "503":
            self.status = 503
        else:
            self.awake.clear()
        start = time.time()
        await asyncio.sleep(trouble.length)
        if trouble.kind == "refuse":
            await self.listen()
        self.status = 200
        self.awake.set()
        return start, time.time() - (TIMEOUT if trouble.kind == "hang" else 0)


class Prober:
    """A running prober, which `read` gets the outages of once it has ended."""

    def __init__(self, name: str, args: list[str], home: Path, read: Callable[[Path], list[Span]]):
        self.name, self.home, self.read = name, home, read
        self.began = time.monotonic()
        with (home / "stdout").open("w") as out, (home / "stderr").open("w") as err:
            # With no proxy variables, and no settings of the user's.
            env = {"HOME": str(home)}
            self.process = subprocess.Popen(args, cwd=home, env=env, stdout=out, stderr=err)

    def cost(self) -> tuple[float, float]:
        """Waits for the end. Gives the percentage of a core, and the peak memory in MB."""
        pid, peak = self.process.pid, 0
        while (ended := os.wait4(pid, os.WNOHANG))[0] == 0:
            # Not `ru_maxrss`, which starts from this script's own.
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
                peak = int(found[1])
            time.sleep(0.1)
        used = ended[2].ru_utime + ended[2].ru_stime
        return 100 * used / (time.monotonic() - self.began), peak * 1024 / 1e6


def zonefall(program: str, url: str, seconds: int, home: Path) -> Prober:
    def read(home: Path) -> list[Span]:
        result = json.loads((home / "stdout").read_text())
        if result["skipped"]:
            sys.exit("zonefall skipped probes: the machine is too busy to measure on")
        return [(each["start_ms"] / 1e3, each["end_ms"] / 1e3) for each in result["outages"]]

    args = [program, "probe", url, f"--for={seconds}s", "--format=json"]
    return Prober(f"zonefall, {RATE} a second", args, home, read)


def chaos_toolkit(program: str, url: str, seconds: int, home: Path, rate: int) -> Prober:
    def read(home: Path) -> list[Span]:
        """As zonefall does: from the start of a failed probe to the start of the next good one."""
        outages, since = [], None
        for state in json.loads((home / "journal.json").read_text())["steady_states"]["during"]:
            at = datetime.fromisoformat(state["probes"][0]["start"]).timestamp()
            if not state["steady_state_met"]:
                since = since or at
            elif since:
                outages.append((since, at))
                since = None
        return outages

    http = {"type": "http", "url": url, "timeout": TIMEOUT}
    probe = {"type": "probe", "name": "up", "tolerance": 200, "provider": http}
    sleep = {"type": "process", "path": "/bin/sleep", "arguments": str(seconds)}
    experiment = {
        "title": "Known outages",
        "description": "Only watches",
        "steady-state-hypothesis": {"title": "Up", "probes": [probe]},
        "method": [{"type": "action", "name": "wait", "provider": sleep}],
    }
    (home / "experiment.json").write_text(json.dumps(experiment))
    args = [program, "--no-version-check", "--no-log-file", "run", "experiment.json"]
    args += ["--hypothesis-strategy=continuously", f"--hypothesis-frequency={1 / rate}"]
    name = "its default of 1" if rate == 1 else rate
    return Prober(f"Chaos Toolkit, {name} a second", args, home, read)


def score(truth: list[Span], reported: list[Span]) -> tuple[int, int, list[float]]:
    """Gives the outages found, the false ones, and each found edge's error in ms."""
    left, edges = list(reported), []
    for start, end in truth:
        # A report counts for one outage only, and an outage's second report is false.
        if match := next((r for r in left if start - NEAR <= r[0] <= end + NEAR), None):
            left.remove(match)
            edges += [abs(match[0] - start) * 1e3, abs(match[1] - end) * 1e3]
    return len(edges) // 2, len(left), edges


async def main(zonefall_path: str, chaos_path: str, seed: int, scratch: str) -> bool:
    troubles, server = plan(seed), Server()
    await server.listen()
    url = f"http://127.0.0.1:{server.port}/"
    seconds = round(sum(each.length + each.rest for each in troubles) + 2 * MARGIN)
    print(f"measuring for {seconds} s", file=sys.stderr)
    homes = [Path(tempfile.mkdtemp(dir=scratch)) for _ in range(3)]
    probers = [
        zonefall(zonefall_path, url, seconds, homes[0]),
        chaos_toolkit(chaos_path, url, seconds, homes[1], 1),
        chaos_toolkit(chaos_path, url, seconds, homes[2], RATE),
    ]
    costs = asyncio.gather(*(asyncio.to_thread(prober.cost) for prober in probers))

    await asyncio.sleep(MARGIN)
    truth = []
    for trouble in troubles:
        start, end = await server.suffer(trouble)
        if end > start:
            truth.append((start, end))
        await asyncio.sleep(trouble.rest)

    print("| Prober | Outages found | False | Edge error, median | worst | CPU | Peak memory |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    met = []
    for prober, (cpu, memory) in zip(probers, await costs, strict=True):
        found, false, edges = score(truth, prober.read(prober.home))
        median, worst = (statistics.median(edges), max(edges)) if edges else (float("nan"),) * 2
        print(
            f"| {prober.name} | {found} of {len(truth)} | {false} | {median:.0f} ms "
            f"| {worst:.0f} ms | {cpu:.1f}% | {memory:.0f} MB |"
        )
        is_exact = (found, false) == (len(truth), 0) and worst <= NEAR * 1e3
        met.append(is_exact and cpu <= 5 and memory <= 50)
    return met[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        if not asyncio.run(main(sys.argv[1], sys.argv[2], int(sys.argv[3]), folder)):
            sys.exit("zonefall missed a figure")
