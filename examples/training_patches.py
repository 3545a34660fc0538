"""Batches of random patches for a training loop, read by forked workers as in PyTorch's DataLoader.

python examples/training_patches.py IMAGE [WORKERS]

With PyTorch, use DataLoader(Batches(path), batch_size=None, num_workers=4) in place of `load`.
"""

import sys
from collections.abc import Iterator
from multiprocessing import get_context
from multiprocessing.queues import Queue

import numpy as np

import zarramid as zm


class Batches:
    """Each item is a batch of patches of up to 256 by 256 pixels. Its number seeds their places."""

    def __init__(self, path: str, count: int = 20, size: int = 16) -> None:
        # The workers already use the CPUs. They inherit the open image, and each gets its own cache.
        self.image, self.count, self.size = zm.open_image(path, threads=1), count, size
        self.shape = [
            min(n, 256) if axis in "yx" else 1
            for axis, n in zip(self.image.axes, self.image.shape, strict=True)
        ]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, number: int) -> np.ndarray:
        last = np.subtract(self.image.shape, self.shape)
        corners = np.random.default_rng(number).integers(0, last, (self.size, len(last)), endpoint=True)
        return self.image.patches(corners, self.shape)


def work(batches: Batches, numbers: range, queue: Queue) -> None:
    for number in numbers:
        queue.put(batches[number])


def load(batches: Batches, workers: int) -> Iterator[np.ndarray]:
    """Yields the batches in order. Each worker stays up to two batches ahead."""
    context = get_context("fork")
    queues = [context.Queue(2) for _ in range(workers)]
    for first, queue in enumerate(queues):
        context.Process(
            target=work, args=(batches, range(first, len(batches), workers), queue), daemon=True
        ).start()
    for number in range(len(batches)):
        yield queues[number % workers].get(timeout=600)


def main(path: str, workers: str = "4") -> None:
    for step, batch in enumerate(load(Batches(path), int(workers))):
        print(f"step {step}: {batch.shape}, mean {batch.mean():.3f}")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
