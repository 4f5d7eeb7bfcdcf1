"""The one timer of Polywell, eager PyTorch and torch.compile. tools/timer.h has the same method."""

import ctypes
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch

WARM_UPS = 3
EVICTION_BYTES = 256 << 20
MOST_READS = 256
LEAST_BYTES_PER_THREAD = 1 << 20

Work = Callable[[], object]


@dataclass
class Timing:
    median_ms: float
    spread: float  # The interquartile range over the median.
    counts_host_time: bool


def summarize(times: list[float], counts_host_time: bool) -> Timing:
    low, median, high = statistics.quantiles(
        times * 2 if len(times) == 1 else times, method="inclusive"
    )
    return Timing(median, (high - low) / median if median else 0, counts_host_time)


class CpuTimer:
    """By the clock, with warm caches."""

    def __init__(self, repeats: int) -> None:
        self._repeats = repeats
        # Polywell is timed without allocation, so spare PyTorch the page faults of fresh memory.
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, -1)

    def time(self, work: Work) -> Timing:
        times = []
        for _ in range(WARM_UPS + self._repeats):
            start = time.perf_counter()
            work()
            times.append(1e3 * (time.perf_counter() - start))
        return summarize(times[WARM_UPS:], counts_host_time=True)

    def time_copy(self, moved_bytes: int) -> Timing:
        """`memcpy`, on as many threads as the kernels have."""
        size = max(moved_bytes // 2, 1)
        source = torch.zeros(size, dtype=torch.uint8)
        target = torch.empty_like(source)
        parts = min(max(size // LEAST_BYTES_PER_THREAD, 1), torch.get_num_threads())
        pairs = list(zip(target.tensor_split(parts), source.tensor_split(parts), strict=True))

        def copy_part(pair: tuple[torch.Tensor, torch.Tensor]) -> None:
            ctypes.memmove(pair[0].data_ptr(), pair[1].data_ptr(), len(pair[0]))

        with ThreadPoolExecutor(parts) as pool:
            return self.time(lambda: list(pool.map(copy_part, pairs)))


class GpuTimer:
    """Between two events, with a cold L2 cache, and without the host's time.

    Before each repeat the GPU reads a buffer larger than its cache, as often as the host needs to
    queue the whole repeat meanwhile. A repeat counts only if it was queued before it began.
    """

    def __init__(self, repeats: int, evict: Work | None = None) -> None:
        self._repeats = repeats
        # Reading leaves clean lines, where writing would leave the timed work to write them back.
        self._evict = evict or torch.zeros(EVICTION_BYTES // 4, device="cuda").sum

    def time(self, work: Work) -> Timing:
        for _ in range(WARM_UPS):
            work()
        times: list[float] = []
        reads, counts_host_time = 2, False
        while len(times) < self._repeats:
            milliseconds, was_queued = self._repeat(work, reads)
            if was_queued or reads == MOST_READS:  # Work that waits for the GPU is never queued.
                times.append(milliseconds)
                counts_host_time |= not was_queued
            else:
                reads *= 2
        return summarize(times, counts_host_time)

    def _repeat(self, work: Work, reads: int) -> tuple[float, bool]:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        for _ in range(reads):
            self._evict()
        start.record()
        work()
        end.record()
        was_queued = not start.query()
        end.synchronize()
        return start.elapsed_time(end), was_queued

    def time_copy(self, moved_bytes: int) -> Timing:
        source = torch.randint(256, [max(moved_bytes // 2, 1)], dtype=torch.uint8, device="cuda")
        target = torch.empty_like(source)
        return self.time(lambda: target.copy_(source))


def timer_for(device: str, repeats: int) -> CpuTimer | GpuTimer:
    return GpuTimer(repeats) if device == "cuda" else CpuTimer(repeats)
