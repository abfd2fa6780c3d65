import pytest

from visionsub.media.prefetch import prefetch_items


def test_prefetch_items_yields_in_order_before_raising_the_producer_error():
    def generate_items():
        yield from (1, None, 3)
        raise OSError("producer failed")

    items = []
    with pytest.raises(OSError, match="producer failed"):
        items.extend(prefetch_items(generate_items()))
    assert items == [1, None, 3]


def test_depth_of_zero_produces_nothing_in_advance():
    numbers = iter(range(5))
    items = prefetch_items(numbers, depth=0)
    assert (next(items), next(numbers), list(items)) == (0, 1, [2, 3, 4])
