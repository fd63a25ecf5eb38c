"""Attaches a memory to code in the transaction that writes it. Loads no parser until it must."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext


@contextmanager
def attach_to_code(
    store: StoreContext, caller: Caller, refs: Sequence[str]
) -> Iterator[Callable[[str], str]]:
    """Run the block in one transaction, with a function that attaches an id to some code.

    The function returns a sentence to add to the reply. The block does not run unless each ref
    names exactly one piece of code.
    """
    if not refs:
        yield lambda _: ""
        return
    from agent_memory.code.service import Anchors

    with Anchors(store, caller) as anchors:
        prepared = anchors.prepare(refs)

        def attach(id: str) -> str:
            anchors.attach(prepared, [id])
            return f" Anchored to {', '.join(each.symbol.label for each in prepared)}."

        with store.knowledge.writing():
            yield attach
