import asyncio

from counterlend.database import batching
from counterlend.database.batching import Batcher


def sizes_of_groups(first, stragglers):
    """After one group, callers come back one at a time."""
    sizes = []

    async def handle(group):
        sizes.append(len(group))
        for one in group:
            one.settle(one.item)

    async def call():
        batcher = Batcher(handle)
        await asyncio.gather(*map(batcher.submit, range(first)))
        waiting = []
        for number in range(stragglers):
            waiting.append(batcher.submit(number))
            for _ in range(5):
                await asyncio.sleep(0)
        assert await asyncio.gather(*waiting) == list(range(stragglers))

    asyncio.run(call())
    return sizes


def test_a_crowd_is_waited_for_and_a_few_callers_are_not(monkeypatch):
    monkeypatch.setattr(batching, "_GATHER_SECONDS", 2)
    assert sizes_of_groups(8, 6) == [8, 6]
    assert sizes_of_groups(3, 3) == [3, 1, 1, 1]


def test_a_crowd_that_does_not_come_back_holds_nobody_up():
    assert sizes_of_groups(8, 1) == [8, 1]
