"""The language server's latency and memory, measured over the protocol with an empty cache.

python -m benchmarks.editor [edits] [imports] [saves] [hovers] [memory]
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from flowcert_engine.example import write_example

Message = dict[str, Any]

REPEATS = 30
KEYSTROKE_SECONDS = 0.1
HARD_RUN = "// certify: nets/digits.onnx hard.vnnlib"
LIBRARY = """import deeppoly;
func roof(Neuron x) = x[u] / (x[u] - x[l]) * (x - x[l]);
transformer library extends deeppoly {}
"""
IMPORTER = """import "library.cf";
transformer mine extends library {
    Relu -> prev[l] >= 0 ? (prev[l], prev[u], prev, prev)
        : prev[u] <= 0 ? (0, 0, 0, 0) : (0, prev[u], 0, roof(prev));
}
flow(forward, n[layer], true, mine);
"""


@dataclass(frozen=True)
class Figure:
    name: str
    seconds: list[float]

    def __str__(self) -> str:
        middle = 1000 * median(self.seconds)
        slow = 1000 * quantiles(self.seconds, n=20, method="inclusive")[-1]
        return f"{self.name:<44}{middle:>10.1f}{slow:>10.1f}"


class Client:
    """Just enough of an editor, so that the time is the server's."""

    def __init__(self, folder: Path, text: str) -> None:
        self.process = subprocess.Popen(
            [Path(sys.executable).with_name("flowcert-lsp")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"FLOWCERT_CACHE": str(folder / "cache")},
        )
        self.uri, self.version, self._ids = (folder / "timed.cf").as_uri(), 0, count()
        self.states: list[str] = []
        self.answered: set[int] = set()
        options = {"graphical": True}
        self.request("initialize", capabilities={}, initializationOptions=options)
        item = {"uri": self.uri, "languageId": "constraintflow", "version": 0, "text": text}
        self.send("textDocument/didOpen", textDocument=item)
        self.await_verdicts()

    def send(self, method: str, id: int | None = None, **params: object) -> None:
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        body = json.dumps(message if id is None else message | {"id": id}).encode()
        assert self.process.stdin
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def until(self, wanted: Callable[[Message], object]) -> Message:
        stream = self.process.stdout
        assert stream
        while True:
            length = int(stream.readline().split(b":")[1])
            while stream.readline().strip():
                pass
            message: Message = json.loads(stream.read(length))
            if self._is_current(message, "flowcert/rules"):
                self.states = [rule["state"] for rule in message["params"]["rules"]]
            if "method" not in message:
                self.answered.add(message["id"])
            if wanted(message):
                return message

    def _is_current(self, message: Message, method: str) -> bool:
        about = message["params"] if message.get("method") == method else {}
        return (about.get("uri"), about.get("version")) == (self.uri, self.version)

    def start(self, method: str, **params: Any) -> int:
        self.send(method, id := next(self._ids), **params)
        return id

    def request(self, method: str, **params: Any) -> Any:
        id = self.start(method, **params)
        return self.until(lambda _: id in self.answered)["result"]

    def edit(self, text: str) -> None:
        """Returns once the diagnostics of this text have come."""
        self.version, self.states = self.version + 1, []
        document = {"uri": self.uri, "version": self.version}
        self.send("textDocument/didChange", textDocument=document, contentChanges=[{"text": text}])
        self.until(lambda message: self._is_current(message, "textDocument/publishDiagnostics"))

    def save(self) -> None:
        self.send("textDocument/didSave", textDocument={"uri": self.uri})

    def await_verdicts(self) -> None:
        while not self.states or {"checking", "stale"} & set(self.states):
            self.until(lambda _: True)

    def hover(self, line: int = 5) -> None:
        position = {"line": line, "character": 7}
        assert self.request("textDocument/hover", textDocument={"uri": self.uri}, position=position)

    def close(self) -> None:
        self.process.communicate()


def timed(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def lengthened(deeppoly: str, lines: int) -> str:
    """DeepPoly, then copies of its functions and its transformer under new names."""
    body = deeppoly[deeppoly.index("func ") : deeppoly.index("// certify")]
    names = "|".join(re.findall(r"(?:func|transformer) (\w+)", body))
    text, copies = deeppoly, count()
    while text.count("\n") < lines:
        text += re.sub(rf"\b({names})\b", rf"\g<1>_{next(copies)}", body)
    return text


def typed(text: str, step: int, place: str = "(x - x[l])") -> str:
    """Every other keystroke leaves a syntax error."""
    return text.replace(place, f"{place} + {step if step % 2 else ''}", 1)


def edits(folder: Path, deeppoly: str) -> Iterator[object]:
    for lines in (200, 2000):
        text, seconds = lengthened(deeppoly, lines), []
        with closing(Client(folder, text)) as client:
            for step in range(REPEATS):
                time.sleep(KEYSTROKE_SECONDS)
                seconds.append(timed(client.edit, typed(text, step)))
        yield Figure(f"diagnostics, {lines:,} lines", seconds)


def imports(folder: Path, deeppoly: str) -> Iterator[object]:
    """The file extends a library, which extends the bundled `deeppoly`, and both are open."""
    library = {"uri": (folder / "library.cf").as_uri(), "languageId": "constraintflow"}
    (folder / "library.cf").write_text(LIBRARY)
    with closing(Client(folder, IMPORTER)) as client:
        client.send("textDocument/didOpen", textDocument=library | {"version": 0, "text": LIBRARY})

        def edit_library(step: int) -> None:
            document = {"uri": library["uri"], "version": step + 1}
            text = LIBRARY.replace("(x - x[l]);", f"(x - x[l]) + {step + 1} / 64;")
            client.send(
                "textDocument/didChange", textDocument=document, contentChanges=[{"text": text}]
            )
            client.until(lambda _: client.states.count("stale") == 1)

        def save_library() -> None:
            client.send("textDocument/didSave", textDocument={"uri": library["uri"]})
            client.await_verdicts()

        own, stale, proved = [], [], []
        for step in range(REPEATS):
            time.sleep(KEYSTROKE_SECONDS)
            own.append(timed(client.edit, typed(IMPORTER, step, "roof(prev)")))
        client.edit(IMPORTER)
        client.await_verdicts()
        for step in range(REPEATS):
            time.sleep(KEYSTROKE_SECONDS)
            stale.append(timed(edit_library, step))
            time.sleep(KEYSTROKE_SECONDS)
            proved.append(timed(save_library))
            assert set(client.states) == {"proved"}, client.states
    yield Figure("diagnostics, with imports", own)
    yield Figure("edit of an import to stale", stale)
    yield Figure("save of an import to verdict", proved)


def saves(folder: Path, deeppoly: str) -> Iterator[object]:
    with closing(Client(folder, deeppoly)) as client:
        for sign, verdict in (("+", "proved"), ("-", "refuted")):
            seconds = []
            for step in range(REPEATS):
                client.edit(deeppoly.replace("(x - x[l]);", f"(x - x[l]) {sign} {step + 1} / 64;"))
                time.sleep(KEYSTROKE_SECONDS)
                seconds.append(timed(client.save) + timed(client.await_verdicts))
                assert client.states == ["proved", verdict], client.states
            yield Figure(f"save to verdict, Relu {verdict}", seconds)


def hovers(folder: Path, deeppoly: str) -> Iterator[object]:
    def while_busy(client: Client, busy: Callable[[], bool]) -> list[float]:
        seconds: list[float] = []
        while len(seconds) < 3 * REPEATS and busy():
            seconds.append(timed(client.hover))
            time.sleep(0.02)
        return seconds

    with closing(Client(folder, deeppoly)) as client:
        relu = deeppoly.count("\n", 0, deeppoly.index("Relu ->"))
        yield Figure("hover with a plot", [timed(client.hover, relu) for _ in range(REPEATS)])
        client.edit(lengthened(deeppoly, 400).replace("(x - x[l]);", "(x - x[l]) + 0;"))
        client.save()
        client.until(lambda _: "checking" in client.states)
        yield Figure(
            "hover during a proof", while_busy(client, lambda: "checking" in client.states)
        )
        client.await_verdicts()
        (folder / "hard.vnnlib").write_text(_between(folder, "seven.vnnlib", "seven_wide.vnnlib"))
        command = {"command": "flowcert.run", "arguments": [client.uri, HARD_RUN]}
        run = client.start("workspace/executeCommand", **command)
        yield Figure("hover during a run", while_busy(client, lambda: run not in client.answered))


def _between(folder: Path, *names: str) -> str:
    """A property between one that holds and one that is violated, which takes a search."""
    narrow, wide = ((folder / "specs" / name).read_text() for name in names)
    bound = re.compile(r"(?<=\d )\d[\d.]*(?=\)\))")
    far = iter(map(float, bound.findall(wide)))
    return bound.sub(lambda near: f"{0.7 * float(near[0]) + 0.3 * next(far):.6f}", narrow)


def memory(folder: Path, deeppoly: str) -> Iterator[object]:
    text, megabytes = lengthened(deeppoly, 200), {}
    with closing(Client(folder, text)) as client:
        for step in range(1, 1101):
            client.edit(typed(text, step))
            client.hover()
            if step % 50 == 1:
                client.save()
                client.await_verdicts()
            megabytes[step] = psutil.Process(client.process.pid).memory_info().rss / 2**20
    first, last = megabytes[100], megabytes[1100]
    yield f"memory over 1,000 edits: {first:.1f} to {last:.1f} MB"


def main() -> None:
    parts = {each.__name__: each for each in (edits, imports, saves, hovers, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - parts.keys():
        parser.error(f"there is no part {min(unknown)}")
    print(f"{'ms':<44}{'median':>10}{'95%':>10}")
    for part in chosen:
        with TemporaryDirectory() as name:
            for line in parts[part](Path(name), write_example(Path(name)).read_text()):
                print(line, flush=True)


if __name__ == "__main__":
    main()
