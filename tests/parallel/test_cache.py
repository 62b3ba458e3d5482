import numpy as np

from bidsfibe.parallel.cache import ArrayCache, shared


def test_a_result_is_shared_by_content_and_never_by_address():
    calls = []

    def total(values):
        calls.append(values[0])
        return (values.sum(),)

    # Each array is freed before the next, which then tends to get its address.
    totals = [shared(total, np.full(9, n % 3)) for n in range(30)]
    assert totals == [(9 * (n % 3),) for n in range(30)]
    assert calls == [0, 1, 2]


def test_the_oldest_entry_goes_first_and_an_oversized_one_never_stays():
    cache, calls = ArrayCache(limit=2_500_000, largest=1_500_000), []
    for key in "abacdbaLL":
        size = 2_000_000 if key == "L" else 1_000_000
        cache.get(key, lambda key=key, size=size: (calls.append(key), (np.zeros(size, "u1"),)))
    assert "".join(calls) == "abcdbaLL"
