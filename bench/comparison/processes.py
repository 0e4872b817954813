"""A process for each engine, so that none can slow or crash another. They start together and take turns."""

import contextlib
import multiprocessing
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

from .cases import Case, Setup
from .results import Outcome

_RESTARTS = 2


class ChildFailed(Exception):
    pass


def _enter(function: str, setup: Setup, parent: Connection, *arguments: str) -> None:
    from . import worker  # here, so that the parent need not load PyTorch

    getattr(worker, function)(setup, parent, *arguments)


class Child:
    """Runs a function of worker.py."""

    def __init__(self, function: str, setup: Setup, *arguments: str) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_enter, args=(function, setup, theirs, *arguments))
        self._process.start()
        theirs.close()

    def send(self, message: object) -> None:
        with contextlib.suppress(BrokenPipeError):  # receive() says why
            self._pipe.send(message)

    def receive(self, timeout: float) -> Any:
        if not self._pipe.poll(max(timeout, 0)):
            raise ChildFailed("it ran out of time")
        try:
            return self._pipe.recv()
        except (EOFError, ConnectionResetError):
            self._process.join(5)
            raise ChildFailed(f"its process ended with status {self._process.exitcode}") from None

    def stop(self) -> None:
        self._process.kill()
        self._process.join()


class EngineProcess:
    def __init__(self, setup: Setup, name: str) -> None:
        self._setup, self._name = setup, name
        self._child = Child("serve_engine", setup, name)
        self._jobs: list[tuple[Case, str]] = []
        self.version = ""

    def wait_until_ready(self, timeout: float) -> None:
        self.version, self._jobs = self._child.receive(timeout)

    def _run(self, job: tuple[Case, str], restart: bool, deadline: float) -> tuple[Outcome, bool]:
        try:
            if restart:
                self._child = Child("serve_engine", self._setup, self._name)
                self._child.receive(deadline - time.monotonic())
            self._child.send(job)
            return self._child.receive(deadline - time.monotonic())
        except ChildFailed as failure:
            return Outcome(note=f"failed: {failure}"), False

    def take_turn(self, timeout: float) -> Iterator[tuple[Case, str, Outcome]]:
        """A crash or a lost device costs one case, until the restarts or the time run out."""
        deadline, crashes, is_alive = time.monotonic() + timeout, 0, True
        for (case, variant), (before, _) in zip(self._jobs, self._jobs[:1] + self._jobs, strict=False):
            # A tuner may take its choice for fp32 in tf32 too, as spconv's does.
            if case.dtype == "tf32" != before.dtype:
                self.stop()
                is_alive = False
            if crashes > _RESTARTS or time.monotonic() > deadline:
                yield case, variant, Outcome(note="not run: the engine's turn ended early")
                continue
            outcome, is_alive = self._run((case, variant), not is_alive, deadline)
            if not is_alive:
                crashes += 1
                self.stop()
            yield case, variant, outcome
        self.stop()

    def stop(self) -> None:
        self._child.stop()
