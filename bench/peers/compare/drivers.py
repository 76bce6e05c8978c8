"""Runs one driver once, and reads its report."""

import json
import select
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence

from .cases import Case
from .figures import Run


class Drivers:
    """Each run is a new process, except that Java's share a JVM for each heap, which stays warm."""

    def __init__(self, commands: Mapping[str, Sequence[str]]) -> None:
        self.commands = commands
        self._jvm: Process | None = None
        self._jvm_turn = threading.Lock()

    def command(self, case: Case) -> list[str]:
        program, *rest = self.commands[case.peer.driver]
        return [program, *(case.load.java_heap if case.peer.driver == "java" else ()), *rest]

    def run(self, case: Case, arguments: Sequence[str], timeout: float) -> Run:
        command = self.command(case)
        if case.peer.driver != "java":
            process = Process([*command, *arguments])
            try:
                return process.report(timeout)
            finally:
                process.stop()
        with self._jvm_turn:
            return self._run_in_jvm(command, arguments, timeout)

    def _run_in_jvm(self, command: Sequence[str], arguments: Sequence[str], timeout: float) -> Run:
        if self._jvm and self._jvm.command != command:
            self.close()
        self._jvm = self._jvm or Process(command)
        report = self._jvm.report(timeout, request="\t".join(arguments) + "\n")
        if "error" in report:
            self.close()
        return report

    def close(self) -> None:
        if self._jvm:
            self._jvm.stop()
        self._jvm = None


class Process:
    def __init__(self, command: Sequence[str]) -> None:
        self.command = command
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 (stop closes it)
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=self._log, text=True
        )

    def report(self, timeout: float, request: str = "") -> Run:
        assert self._child.stdin and self._child.stdout
        print(request, end="", file=self._child.stdin, flush=True)
        if not select.select([self._child.stdout], [], [], timeout)[0]:
            return {"error": f"no report after {timeout:.0f} s"}
        if line := self._child.stdout.readline():
            return dict(json.loads(line))
        self._log.seek(0)
        # Indented lines are stack frames.
        said = [line.strip() for line in self._log if not line[0].isspace()]
        return {"error": " ".join(said[-2:])[:300] or f"exit status {self._child.wait()}"}

    def stop(self) -> None:
        self._child.kill()
        self._child.communicate()
        self._log.close()
