"""Evaluating selectors in a subprocess, which can be killed.

The interpreter cannot be interrupted, and the API server's cost limit does not bound its time: a selector of
150 characters that matches a regular expression in two nested loops runs for most of a minute.
"""

import os
import signal
import subprocess
import sys
import threading
import weakref
from contextlib import suppress

import msgspec

from kubesched_plugins._dynamic_resources.claims.lookup import ClaimError
from kubesched_plugins._dynamic_resources.objects import Device
from kubesched_plugins._dynamic_resources.work import TURN_SECONDS, EvaluationLimitError, SelectorStep, Work

CPU_SECONDS = 10.0
"""For one evaluation. This also ends a subprocess whose scheduler was killed."""
_MEMORY_BYTES = 512 << 20


class SubprocessEvaluator:
    """Starts its subprocess when first needed, and again after one was killed."""

    def __init__(self) -> None:
        self._idle: _Subprocess | None = None

    def evaluate(self, selector: bytes, request: bytes) -> Work[bool | str]:
        """`request` is the JSON of `Interpreter.evaluate`'s arguments. Closing the generator stops it."""
        yield SelectorStep(selector, in_subprocess=True)  # A caller that cannot wait stops here.
        while not (process := self._started()).wait():
            yield SelectorStep(selector, in_subprocess=True, starting=True)
        self._idle = None
        try:
            if not process.reply:
                raise ClaimError("the subprocess that evaluates CEL selectors ended as it started")
            process.send(request + b"\n")
            while not process.wait():
                yield SelectorStep(selector, in_subprocess=True)
            if not process.reply:
                raise EvaluationLimitError
        except BaseException:
            process.kill()
            raise
        self._idle = process
        answer: bool | str = msgspec.json.decode(process.reply)
        return answer

    def close(self) -> None:
        if self._idle:
            self._idle.kill()
            self._idle = None

    def _started(self) -> "_Subprocess":
        if self._idle is None or self._idle.died_idle():
            try:
                self._idle = _Subprocess()
            except OSError as error:
                raise ClaimError(f"cannot start a subprocess to evaluate CEL selectors: {error}") from None
        return self._idle


class _Subprocess:
    """Exchanges lines. It waits in short blocking steps, since a virtual clock would jump over an `await`."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve({CPU_SECONDS})"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # NumPy is imported but not used, and its threads' buffers would count against the memory limit.
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the scheduler.
        )
        self.kill = weakref.finalize(self, _kill, self._process)
        self.reply = b""
        self.send(b"")  # It writes a line when it is ready.

    def send(self, line: bytes) -> None:
        self._thread = threading.Thread(target=self._exchange, args=(line,), name="cel", daemon=True)
        self._thread.start()

    def wait(self) -> bool:
        """Whether `reply` is there. It is empty if the process has ended."""
        self._thread.join(TURN_SECONDS)
        return not self._thread.is_alive()

    def died_idle(self) -> bool:
        return bool(self.reply) and self._process.poll() is not None

    def _exchange(self, line: bytes) -> None:
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin
        assert stdout
        self.reply = b""
        with suppress(OSError, ValueError):  # It was killed.
            stdin.write(line)
            stdin.flush()
            self.reply = stdout.readline()


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), process:  # Leaving the block closes the pipes and reaps the process.
        process.kill()


def _serve(cpu_seconds: float) -> None:
    """The subprocess's main function. It ends when the scheduler closes the pipe."""
    from kubesched_plugins._dynamic_resources.cel.interpreter import Interpreter

    interpreter = Interpreter()
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # The limit is lower already.
            resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    with suppress(MemoryError, BrokenPipeError):
        print("ready", flush=True)
        for line in sys.stdin.buffer:
            if sys.platform != "win32":
                signal.setitimer(signal.ITIMER_PROF, cpu_seconds)  # Its signal ends the process.
            answer = interpreter.evaluate(*msgspec.json.decode(line, type=tuple[str, str, Device]))
            sys.stdout.buffer.write(msgspec.json.encode(answer) + b"\n")
            sys.stdout.buffer.flush()
