"""One configured agent: builds each launch, lends it the gateway, and says how the call ended."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from adapters.agents.command import Command
from adapters.agents.driver import Driver, Start, readable_pictures
from adapters.agents.protocol import Activity, AgentCall, AgentReply, Runner
from adapters.agents.settings import AgentSettings, DriverName
from sandbox.gateway.meter import Meter
from sandbox.launch import Mount
from sandbox.network import Network

if TYPE_CHECKING:
    pass

DRIVERS: dict[DriverName, type[Driver]] = {"command": Command}


class Agent:
    def __init__(self, settings: AgentSettings, network: Network) -> None:
        self.settings = settings
        self._network = network
        self._driver = DRIVERS[settings.driver]

    @property
    def transcript_paths(self) -> tuple[str, ...]:
        """What a resume on another machine needs, relative to the line's home."""
        return self._driver.transcript_paths

    def problem(self) -> str | None:
        if shutil.which(self.settings.argv[0]) is None:
            return f"The program {self.settings.argv[0]} was not found: {self._driver.install_hint}."
        return None

    async def probe(self) -> str | None:
        return self.problem()

    async def aclose(self) -> None:
        pass

    async def call(
        self,
        call: AgentCall,
        *,
        run: Runner,
        meter: Meter,
        on_activity: Callable[[Activity], None],
        model: str | None = None,
        on_session: Callable[[str], None] | None = None,
    ) -> AgentReply:
        from sandbox.toolchain import prefixes_for

        driver = self._driver()
        argv = self.settings.argv
        pictures = readable_pictures(call.pictures)
        launch = driver.launch(call, Start(argv=argv, model=model, token="", pictures=pictures))
        paths = [*prefixes_for(argv[0]), *self.settings.mounts]
        paths += [Path(word) for word in argv[1:] if word.startswith("/") and Path(word).is_file()]
        launch = replace(launch, cwd="/work", mounts=[Mount(path, str(path)) for path in paths])

        def on_line(line: bytes) -> None:
            for activity in driver.read(line):
                on_activity(activity)

        outcome = await run(launch, on_line)
        return replace(driver.conclude(outcome), outcome=outcome)
