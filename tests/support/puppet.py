"""An agent that runs in the real sandbox, and asks the test what to do at each call.

world.agent.will("implement", shell="echo x > a.txt")     # Once; after that the default again.
world.agent.always("review", result=objection("Too slow"))
held = world.agent.will_wait("implement")                 # The call hangs until `held.release()`.
"""

import asyncio
import json
import os
from collections import defaultdict, deque
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field, replace

FIX = "sed -i 's/total = int(/total += int(/' durations.py"
PLAN = {
    "title": "Add up the units of a duration",
    "kind": "fix",
    "summary": "The loop overwrites the total.",
    "criteria": ["Nonsense is still refused"],
    "steps": ["Add to the total"],
    "paths": ["**"],
    "checks": [],
    "risks": [],
    "questions": [],
}
PROGRAM = """\
import _socket, os, sys
line = _socket.socket(_socket.AF_UNIX)
os.chdir(os.path.dirname(sys.argv[0]))
line.connect("socket")
os.chdir("/work")
line.sendall(sys.stdin.buffer.read().strip() + b"\\n")
with open("/tmp/move.sh", "wb") as move:
    while chunk := line.recv(1 << 20):
        move.write(chunk)
os.execv("/bin/bash", ["bash", "-e", "/tmp/move.sh"])
"""


def plan(**changes):
    return {**PLAN, **changes}


def verdicts(verdict="met", *, findings=(), only=None, **more):
    """With `only`, the other criteria are met."""

    def result(call):
        def of(id):
            return verdict if only in (None, id) else "met"

        seen = {"evidence": "Read the loop.", "path": "durations.py", "line": 1, **more}
        criteria = [{"id": each["id"], "verdict": of(each["id"]), **seen} for each in call.criteria]
        return {"findings": list(findings), "criteria": criteria}

    return result


def objection(message, path="durations.py", line=14):
    return verdicts(findings=[{"severity": "blocker", "message": message, "path": path, "line": line}])


@dataclass(frozen=True)
class Call:
    step: str
    prompt: str
    criteria: list


@dataclass
class Move:
    shell: str | None = None
    result: object = None
    """JSON values, a function of the call, or a string that is printed as it is."""
    exit: int = 0
    released: asyncio.Event | None = None
    reached: asyncio.Event = field(default_factory=asyncio.Event)
    abandoned: bool = False

    def release(self):
        self.released.set()


class Puppet:
    def __init__(self, folder):
        self.settings = {
            "driver": "command",
            "command": ["/usr/bin/python3", "-ISB", str(folder / "agent.py")],
            "mounts": [str(folder)],
        }
        self.calls = []
        self.holding = []
        self._once = defaultdict(deque)
        self._always = {}

    def will(self, step, **move):
        self._once[step].append(Move(**move))
        return self._once[step][-1]

    def will_wait(self, step, **move):
        return self.will(step, released=asyncio.Event(), **move)

    def always(self, step, **move):
        self._always[step] = Move(**move)

    @property
    def steps(self):
        return [call.step for call in self.calls]

    def prompts(self, step):
        return [call.prompt for call in self.calls if call.step == step]

    @property
    def waiting(self):
        return sum(not move.released.is_set() for move in self.holding)

    async def serve(self, reader, writer):
        with suppress(ConnectionError), closing(writer):
            if line := await reader.readline():
                request = json.loads(line)
                call = Call(request["step"], request["prompt"], request["criteria"])
                self.calls.append(call)
                once = self._once[call.step]
                move = once.popleft() if once else self._always.get(call.step, Move())
                move.reached.set()
                if move.released:
                    await self._hold(move, reader)
                writer.write(self._script(move, call).encode())
                await writer.drain()

    async def _hold(self, move, reader):
        self.holding.append(move)
        waits = [asyncio.create_task(move.released.wait()), asyncio.create_task(reader.read())]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            move.abandoned = waits[1].done()
        finally:
            self.holding = [each for each in self.holding if each is not move]
            for wait in waits:
                wait.cancel()

    def _script(self, move, call):
        usual = self._usual(call)
        move = replace(
            move,
            shell=usual.shell if move.shell is None else move.shell,
            result=usual.result if move.result is None else move.result,
        )
        result = move.result(call) if callable(move.result) else move.result
        printed = result if isinstance(result, str) else json.dumps(result)
        return (
            f"(\n:\n{move.shell}\n) >&2\ncat <<'END OF RESULT'\n{printed}\nEND OF RESULT\nexit {move.exit}\n"
        )

    def _usual(self, call):
        work = {"summary": "Units are added up.", "replies": []}
        return {
            "plan": Move("", PLAN),
            "implement": Move(FIX, work),
            "repair": Move(f"echo '- Repair {len(self.calls)}' >> CHANGELOG.md", work),
            "resolve": Move("sed -i '/^[<=>]\\{7\\}/d' $(grep -rlI '^<<<<<<<' .)", work),
        }.get(call.step, Move("", verdicts()))


@asynccontextmanager
async def puppet(folder):
    folder.mkdir(mode=0o755)
    (folder / "agent.py").write_text(PROGRAM)
    agent = Puppet(folder)
    # A socket's path has a short limit, which the way through a descriptor gets round.
    descriptor = os.open(folder, os.O_PATH)
    server = await asyncio.start_unix_server(agent.serve, f"/proc/self/fd/{descriptor}/socket", limit=1 << 26)
    (folder / "socket").chmod(0o666)
    try:
        yield agent
    finally:
        server.close()
        os.close(descriptor)
