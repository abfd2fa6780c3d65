"""Prefetching on a background thread, to overlap the stages of a pipeline."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor


def prefetch_items[Item](items: Iterable[Item], depth: int = 4) -> Generator[Item]:
    """Iterate over `items` on a background thread.

    Parameters
    ----------
    items : iterable
        The producer. An exception that it raises is re-raised after the items that precede it.
    depth : int
        Maximum number of items that are produced in advance; with 0, no thread is used.

    Yields
    ------
    object
        The items, in order. Closing the generator stops the thread.
    """
    if depth == 0:
        yield from items
        return
    producer = ((item,) for item in items)  # wrapped, so that None can signal the end
    executor = ThreadPoolExecutor(max_workers=1)
    try:
        futures = deque(executor.submit(next, producer, None) for _ in range(depth))
        while (wrapped_item := futures.popleft().result()) is not None:
            futures.append(executor.submit(next, producer, None))
            yield wrapped_item[0]
    finally:
        executor.shutdown(cancel_futures=True)
        producer.close()
