"""Runs the command as if nothing stood between it and the shell.

The command inherits our terminal, our open files and our process group. So the terminal's own signals, such as
Ctrl-C and Ctrl-Z, reach it directly, and we only have to outlive them. A signal that is sent to our process alone is
passed on. When the command stops, we stop too, so that the shell gets its prompt back, and when it dies of a signal,
so do we.
"""

import errno
import os
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from shutil import which


class CannotRun(Exception):
    def __init__(self, program: str, error: OSError) -> None:
        missing = isinstance(error, FileNotFoundError)
        super().__init__(f"{program}: {'command not found' if missing else error.strerror}")
        self.status = 127 if missing else 126
        """What a shell would exit with."""


if sys.platform == "win32":

    @contextmanager
    def signals_held() -> Iterator[None]:
        yield

    def run_command(words: Sequence[str], variables: Mapping[str, str]) -> int:
        signal.signal(signal.SIGINT, lambda *_: None)  # The console sends Ctrl-C to the command as well.
        try:
            return subprocess.call([which(words[0]) or words[0], *words[1:]], env=variables)
        except OSError as error:
            raise CannotRun(words[0], error) from error

    def exit_status(returncode: int) -> int:
        return returncode

else:
    _FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGWINCH}
    _PASSED_ON = _FROM_TERMINAL | {signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGCONT}
    _AWAITED = _PASSED_ON | {signal.SIGCHLD}
    _IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)

    @contextmanager
    def signals_held() -> Iterator[None]:
        """Start every other thread inside this block, so that it leaves the signals to `run_command`."""
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def run_command(words: Sequence[str], variables: Mapping[str, str]) -> int:
        """Run the command to its end. A negative result is the signal that killed it.

        Signals stay blocked afterwards: a second Ctrl-C, meant for the command, must not replace its status.
        """
        signal.signal(signal.SIGCHLD, lambda *_: None)  # Some systems discard a signal that has no handler.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        child = _spawn(words, variables, mask)
        while True:
            number, reached_child = _next_signal(child)
            if number != signal.SIGCHLD:
                if not reached_child:
                    os.kill(child, number)
                continue
            changed, status = os.waitpid(child, os.WNOHANG | os.WUNTRACED)
            if changed and not os.WIFSTOPPED(status):
                return os.waitstatus_to_exitcode(status)
            # Away from a terminal, SIGSTOP is a debugger's or a throttle's, which would wake the command but not us.
            if changed and (os.WSTOPSIG(status) != signal.SIGSTOP or _in_foreground()):
                _suffer(os.WSTOPSIG(status))

    def exit_status(returncode: int) -> int:
        """Die of the signal that killed the command, as a shell's loop goes on after a mere status of 130."""
        if returncode >= 0:
            return returncode
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Our core file would overwrite the command's.
        _suffer(-returncode)
        return 128 - returncode

    def _spawn(words: Sequence[str], variables: Mapping[str, str], mask: Iterable[int]) -> int:
        try:
            return os.posix_spawnp(words[0], list(words), variables, setsigmask=mask, setsigdef=_IGNORED_BY_PYTHON)
        except OSError as error:
            if error.errno == errno.ENOEXEC and (script := which(words[0])):  # A script may lack its `#!` line.
                return _spawn(["/bin/sh", script, *words[1:]], variables, mask)
            raise CannotRun(words[0], error) from error

    def _next_signal(child: int) -> tuple[int, bool]:
        """Wait for a signal, and tell whether the command got it too."""
        if sys.platform == "linux":
            info = signal.sigwaitinfo(_AWAITED)
            # A positive code means that the kernel sent it. The command itself signals only its whole group.
            return info.si_signo, info.si_signo in _FROM_TERMINAL and (info.si_code > 0 or info.si_pid == child)
        number = signal.sigwait(_AWAITED)
        return number, number in _FROM_TERMINAL and _in_foreground()

    def _suffer(number: int) -> None:
        """Let a signal take its default effect on this process."""
        with suppress(OSError):  # SIGKILL and SIGSTOP have no other effect to begin with.
            signal.signal(number, signal.SIG_DFL)
        # Sent to the process, it merges with a copy from the terminal that is still waiting.
        os.kill(os.getpid(), number)
        before = signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
        signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def _in_foreground() -> bool:
        try:
            with open("/dev/tty", "rb", buffering=0) as terminal:
                return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
        except OSError:
            return False
