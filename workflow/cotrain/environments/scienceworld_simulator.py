"""ScienceWorld's Java side. One JVM plays all the episodes of a process.

The package's Python wrapper is not used: it cannot pass options to the JVM, and at every step it
lists all valid actions, which takes up to seconds.

The JVM listens on loopback, demands a token, and has a heap of at most 1 GiB. It gets
-XX:hashCode=2, since the simulator orders objects by their identity hashes and would otherwise not
repeat an episode.
"""

import json
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from cotrain.errors import UserError, missing_extra

_JAVA_OPTIONS = [
    # The simulator keeps objects in sets that hash by identity, so their order, and with it
    # descriptions, physics and gold paths, would differ with every load. This makes hashes equal.
    "-XX:+UnlockExperimentalVMOptions",
    "-XX:hashCode=2",
    "-Xms64m",
    "-Xmx1g",
    "-XX:+ExitOnOutOfMemoryError",  # or the simulator would report it as the agent's failure
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",  # the optimising compiler would take cores from training
    "-XX:-UsePerfData",  # its file in the temporary folder outlasts a kill
]
_SEED_SCRAMBLER = 0x5DEECE66D  # java.util.Random's state is its seed XOR this


def package_folder() -> Path:
    spec = find_spec("scienceworld")
    if spec is None or spec.origin is None:
        raise missing_extra("ScienceWorld", "scienceworld")
    return Path(spec.origin).parent


def find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = (home and shutil.which("java", path=Path(home, "bin"))) or shutil.which("java")
    if not java:
        raise UserError(
            "ScienceWorld needs Java, and there is none on PATH or in JAVA_HOME; "
            "install it, for example with: apt install default-jre-headless"
        )
    return java


@dataclass
class World:
    """An episode, with its share of what the simulator keeps in global variables."""

    agent: Any  # the simulator's AgentInterface
    simplifications: str
    random_state: int
    next_object_id: int


class Simulator:
    _shared: ClassVar["Simulator | None"] = None
    _lock: ClassVar = threading.RLock()

    @classmethod
    def acquire(cls) -> "Simulator":
        with cls._lock:
            if cls._shared is None or cls._shared._process.poll() is not None:
                cls._shared = cls()
            cls._shared._users += 1
            return cls._shared

    def release(self) -> None:
        """Give it up. The last user stops the JVM."""
        with self._lock:
            self._users -= 1
            if not self._users:
                self._gateway.shutdown()
                self._process.kill()
                self._process.wait()

    def __init__(self) -> None:
        from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway

        java, folder = find_java(), package_folder()
        try:
            # It listens on loopback. Without a token, any local user could run code through it.
            port, token, self._process = launch_gateway(
                java_path=java,
                javaopts=_JAVA_OPTIONS,
                classpath=str(folder / "scienceworld.jar"),
                cwd=folder,
                enable_auth=True,
                die_on_exit=True,
                return_proc=True,
            )
        except ValueError as error:  # it printed no port
            raise UserError(f"ScienceWorld's JVM did not start; try: {java} -version") from error
        self._users = 0
        self._gateway = JavaGateway(
            gateway_parameters=GatewayParameters(port=port, auth_token=token)
        )
        self._loader = self._gateway.jvm.scienceworld.runtime.pythonapi.PythonInterface()
        self._java_io = self._gateway.jvm.java.io
        self._object_ids = self._singleton("util.UniqueIdentifier")
        self._simplifier = self._singleton("main.scala.scienceworld.runtime.SimplifierProcessor")
        self._path_finder = self._singleton("scienceworld.goldagent.PathFinder")
        self._random = self._singleton("scala.util.Random").self()

    def variations(self, task: str) -> tuple[list[int], list[int], list[int]]:
        """Return the variations for training, development and testing."""
        with self._lock:
            loader = self._loader
            getattr(loader, "taskStr_$eq")(task)  # all that is needed of a load
            lists = (
                loader.getVariationsTrain(),
                loader.getVariationsDev(),
                loader.getVariationsTest(),
            )
            # As text, since each element of a Java list would take a round trip.
            train, dev, test = (json.loads(numbers.toString()) for numbers in lists)
            return train, dev, test

    def load(self, task: str, number: int, simplifications: str) -> World:
        with self._lock:
            self._load(task, number, simplifications, gold=False)
            agent = self._loader.agentInterface().get()
            return World(
                agent, agent.simplificationStr(), self._random_state(), self._object_ids.count()
            )

    def gold_path(self, task: str, number: int, simplifications: str) -> list[str]:
        with self._lock:
            # These routes are random, so cached ones would depend on what was solved before.
            self._path_finder.precomputedExhaustivePaths().clear()
            self._load(task, number, simplifications, gold=True)
            return list(self._loader.goldActionsStr())

    @contextmanager
    def playing(self, world: World) -> Iterator[Any]:
        """Yield the world's agent, with the global variables as that world left them."""
        with self._lock:
            self._simplifier.parseSimplificationStr(world.simplifications)
            self._random.setSeed(world.random_state ^ _SEED_SCRAMBLER)
            getattr(self._object_ids, "count_$eq")(world.next_object_id)
            yield world.agent
            world.random_state = self._random_state()
            world.next_object_id = self._object_ids.count()

    def _load(self, task: str, number: int, simplifications: str, gold: bool) -> None:
        if error := self._loader.load(task, number, simplifications, gold):
            raise UserError(f"ScienceWorld cannot load {task}/{number}: {error}")

    def _random_state(self) -> int:
        """Read the generator's state, which has no getter, from the end of its serialised form."""
        buffer = self._java_io.ByteArrayOutputStream()
        self._java_io.ObjectOutputStream(buffer).writeObject(self._random)
        return int.from_bytes(buffer.toByteArray()[-9:-1])

    def _singleton(self, name: str) -> Any:
        return getattr(getattr(self._gateway.jvm, f"{name}$"), "MODULE$")
