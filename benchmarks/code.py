"""Times `code recall`, and the hook before an edit, in a repository of 5,000 files."""

import random
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from uuid import uuid4

import anyio

from agent_memory.app.stores import open_store
from agent_memory.code.service import Anchors
from agent_memory.core.config import Config
from agent_memory.memory.service import Memories, Metadata
from agent_memory.setup.commands import Program
from agent_memory.store.privacy import OWNER
from benchmarks import hook
from benchmarks.bench import Bench
from benchmarks.figures import MB, Figure, Result, p95
from benchmarks.processes import BenchmarkError
from benchmarks.product import COMMAND, Product, total_bytes
from benchmarks.search import mcp_client

FILES = 5000
FUNCTIONS = 15  # in each file
VOCABULARY = 300  # distinct words in the generated code
ANCHORS = 500
DELETED = 10  # of the anchored functions; as many again are in files that are renamed
TARGET_MS = 100
RUNS = 50


class Shop:
    """Generated Python, in which the first function of each of the first files has a lesson."""

    def __init__(self, product: Product, seed: int) -> None:
        self.product = product
        self.root = product.home / "shop"
        self.random = random.Random(seed)
        for number in range(FILES):
            self.file(number).parent.mkdir(parents=True, exist_ok=True)
            functions = (self._function(f"task_{number}_{each}") for each in range(FUNCTIONS))
            self.file(number).write_text("\n\n".join(functions))
        self._git("init")
        self._commit()

    def file(self, number: int) -> Path:
        return self.root / f"package_{number % 100}/module_{number}.py"

    def attach_lessons(self) -> None:
        with open_store(self.product.store, Config(), OWNER) as store:
            caller = store.caller(str(self.root), None, None)
            with Anchors(store, caller) as anchors:
                for number in range(ANCHORS):
                    path = f"/memories/{number}.md"
                    text = f"Lesson {number}"
                    memory = Memories(store, caller).create(path, text, Metadata("lesson"))
                    anchors.attach(anchors.prepare([f"task_{number}_0"]), [memory.id])

    def refactor(self) -> None:
        """Delete some anchored functions, rename the files of others, and commit."""
        for number in range(ANCHORS - DELETED, ANCHORS):
            file = self.file(number)
            file.write_text(file.read_text().partition("\n\n")[2])
            moved = self.file(number - DELETED)
            moved.rename(moved.with_stem(f"moved_{number}"))
        self._commit()

    def edit(self, number: int) -> None:
        """Add a statement to the anchored function of a file."""
        file = self.file(number)
        file.write_text(file.read_text().replace("):\n", f"):\n{self._statement()}", 1))

    def _function(self, name: str) -> str:
        return f"def {name}(first, second):\n{''.join(self._statement() for _ in range(8))}"

    def _statement(self) -> str:
        words = (f"word_{self.random.randrange(VOCABULARY)}" for _ in range(4))
        return "    {} = {}({}, {})\n".format(*words)

    def _commit(self) -> None:
        self._git("add", "--all")
        self._git("-c", "user.name=benchmark", "-c", "user.email=b@example.com", "commit", "-m.")

    def _git(self, *arguments: str) -> None:
        options = {"cwd": self.root, "env": self.product.env, "capture_output": True}
        subprocess.run(["git", "-c", "gc.auto=0", *arguments], check=True, **options)


def run(bench: Bench) -> Result:
    """Build the repository, and return the timings."""
    with bench.scratch() as folder:
        shop = Shop(Product(folder), bench.seed)
        size = total_bytes(shop.root.rglob("*.py"))
        figures = anyio.run(_time_recalls, shop) + _time_hooks(shop)
    setup = f"{ANCHORS} anchors with a lesson each, of which {DELETED} are gone and {DELETED} moved"
    return Result(figures, f"{FILES:,} files of {size / MB:.0f} MB; {setup}. {RUNS} runs of each")


async def _time_recalls(shop: Shop) -> list[Figure]:
    async with mcp_client([COMMAND], shop.product.env, shop.root) as client:

        async def recall(number: int, expected: str) -> float:
            start = time.perf_counter()
            result = await client.call_tool("code", {"action": "recall", "ref": f"task_{number}_0"})
            if expected not in result.content[0].text:
                raise BenchmarkError(f"The answer was: {result.content[0].text[:300]}")
            return 1000 * (time.perf_counter() - start)

        async def series(before: Callable[[int], None], state: str) -> list[float]:
            times = []
            for number in shop.random.sample(range(ANCHORS - 2 * DELETED), RUNS):
                before(number)
                times.append(await recall(number, f"{state}]"))
            return times

        cold = await recall(0, "Nothing is attached")
        shop.attach_lessons()
        shop.refactor()
        following = await recall(ANCHORS - DELETED - 1, "moved_")
        warm = await series(lambda _: None, "current")
        edited = await series(shop.edit, "changed since")
    return [
        Figure("First recall, with no cache", cold, "ms"),
        Figure("First recall after the refactor", following, "ms"),
        Figure("Warm recall over MCP, median", median(warm), "ms", TARGET_MS),
        Figure("Warm recall over MCP, p95", p95(warm), "ms", TARGET_MS),
        Figure("Recall of a function that was just edited, median", median(edited), "ms"),
    ]


def _time_hooks(shop: Shop) -> list[Figure]:
    def before_editing(number: int) -> float:
        call = {"tool_name": "Edit", "tool_input": {"file_path": str(shop.file(number))}}
        payload = {"session_id": str(uuid4()), "cwd": str(shop.root), **call}
        command = ["sh", "-c", Program(COMMAND).hook("claude-code", "PreToolUse")]
        return hook.time_command_ms(command, shop.product, payload, speaks=number < ANCHORS)

    pairs = [
        (hook.time_command_ms(hook.BARE, shop.product, {}, False), before_editing(ANCHORS + number))
        for number in range(RUNS)
    ]
    python, without_lesson = map(median, zip(*pairs, strict=True))
    with_lesson = median(map(before_editing, range(RUNS)))
    return [
        Figure("Hook before an edit, nothing attached, median", without_lesson, "ms"),
        Figure("The same against `python -I -c pass`", without_lesson / python, "×", hook.TARGET),
        Figure("Hook before the first edit of a file with a lesson, median", with_lesson, "ms"),
    ]
