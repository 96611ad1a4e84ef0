"""The bins that results count delays in."""

#: Each spans a sixteenth of a doubling, from 0.1 ms to 100 s.
SHORTEST_DELAY_S, BINS_PER_DOUBLING, DELAY_BINS = 1e-4, 16, 320


def delay_bin_edges_s() -> list[float]:
    """The upper edge of each."""
    return [SHORTEST_DELAY_S * 2 ** ((n + 1) / BINS_PER_DOUBLING) for n in range(DELAY_BINS)]
