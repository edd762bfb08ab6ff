"""Run `python -m reread` in a fork of a process that has already imported it.

Each command still has a process, an environment and an exit status of its own. It only skips the imports,
which take most of a short command's time.
"""

import gc
import json
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile

# These read the environment when they are imported, or need an extra that most commands do not load.
NOT_PRELOADED = ("reread.__main__", "reread.models.local.", "reread.storage.reasoning_redis")
MOST_BYTES = 1 << 17


class ForkServer:
    """Runs one command at a time. It ends when the process that started it does."""

    def __init__(self):
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs)

    def run(self, arguments, stdin, env, cwd, timeout):
        """`stdin` is bytes, which the command reads from a pipe."""
        with ExitStack() as stack:
            reader, writer = os.pipe()
            outputs = [stack.enter_context(TemporaryFile("w+", encoding="utf-8")) for _ in range(2)]
            request = json.dumps([arguments, env, str(Path(cwd or ".").absolute())])
            self._channel.settimeout(None)
            socket.send_fds(
                self._channel, [request.encode()], [reader, *(output.fileno() for output in outputs)]
            )
            os.close(reader)
            pid = int(self._channel.recv(16))
            self._channel.settimeout(timeout)
            try:
                with suppress(BrokenPipeError), os.fdopen(writer, "wb") as pipe:  # It need not read it all.
                    pipe.write(stdin)
                status = int(self._channel.recv(16))
            except BaseException:
                os.kill(pid, signal.SIGKILL)
                self._channel.recv(16)
                raise
            for output in outputs:
                output.seek(0)
            return subprocess.CompletedProcess(arguments, status, *(output.read() for output in outputs))


def preload():
    for module in pkgutil.walk_packages(import_module("reread").__path__, "reread."):
        if not module.name.startswith(NOT_PRELOADED):
            import_module(module.name)
    import_module("genai_prices.data")
    gc.freeze()


def fork_for_each_request(channel):
    """Return only in a child, with its request and its three standard streams."""
    while True:
        request, streams, *_ = socket.recv_fds(channel, MOST_BYTES, 3)
        if not request:
            os._exit(0)
        if not (pid := os.fork()):
            return json.loads(request), streams
        for stream in streams:
            os.close(stream)
        channel.send(b"%d" % pid)
        channel.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def main():
    with socket.socket(fileno=os.dup(0)) as channel:
        preload()
        (arguments, env, cwd), streams = fork_for_each_request(channel)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.argv[1:] = arguments
    runpy.run_module("reread", run_name="__main__")


if __name__ == "__main__":
    main()
