"""Keeps a large, ever renewed stock of samples beside the networks, drawn by worker processes."""

from __future__ import annotations

import itertools
import mmap
import multiprocessing
import os
from collections import deque

import cv2
import numpy as np
import torch

from training.labels import LABEL_SIZE, PLANES
from training.samples import Sampler
from training.scene import SIDE

# The samples with a face and without one that a worker draws at a time.
_FACES = 48
_EMPTY = 28
_CHUNK = np.dtype(
    [
        ('faces', 'u1', (_FACES, SIDE, SIDE, PLANES)),
        ('labels', 'f4', (_FACES, LABEL_SIZE)),
        ('empty', 'u1', (_EMPTY, SIDE, SIDE, 3)),
    ]
)
# What the forked workers inherit: the sampler, and the memory that they share with the store.
_inherited: tuple[Sampler, np.ndarray]


def _draw(slot: int, *seed: int) -> int:
    sampler, slots = _inherited
    sampler.seed(*seed)
    for k, sample in enumerate(sample for _ in range(_FACES // 2) for sample in sampler.faces()):
        slots['faces'][slot, k], slots['labels'][slot, k] = sample
    for k in range(_EMPTY):
        slots['empty'][slot, k] = sampler.no_face()
    return slot


class Store:
    """Holds up to ``chunks`` chunks of samples; a new one replaces the oldest. Make it before the GPU is first used."""

    def __init__(self, sampler: Sampler, seed: int, chunks: int, device: str) -> None:
        global _inherited
        cv2.setNumThreads(1)
        # Compiled once here, and not in each worker.
        sampler.rendered(True)
        workers = max(len(os.sched_getaffinity(0)) - 1, 1)
        self._slots = np.frombuffer(mmap.mmap(-1, 3 * workers * _CHUNK.itemsize), _CHUNK)
        _inherited = sampler, self._slots
        self._pool, self._seed, self._numbers = (
            multiprocessing.get_context('fork').Pool(workers),
            seed,
            itertools.count(),
        )
        self._waiting: deque = deque()
        for slot in range(len(self._slots)):
            self._order(slot)
        self._stock = {
            name: torch.empty(
                (chunks, *_CHUNK[name].shape), dtype=getattr(torch, _CHUNK[name].base.name), device=device
            )
            for name in _CHUNK.names
        }
        self.taken, self._filled = 0, torch.zeros((), device=device)
        self.fill(max(chunks // 25, 1))

    def fill(self, chunks: int) -> None:
        """Wait until ``chunks`` chunks have been taken in."""
        while self.taken < chunks:
            self._waiting[0].wait()
            self.renew()

    def _order(self, slot: int) -> None:
        self._waiting.append(self._pool.apply_async(_draw, (slot, self._seed, next(self._numbers))))

    def renew(self) -> None:
        """Take in the next chunk, if it is ready."""
        if self._waiting[0].ready():
            slot, chunks = self._waiting.popleft().get(), len(self._stock['faces'])
            for name, stock in self._stock.items():
                stock[self.taken % chunks] = torch.from_numpy(self._slots[name][slot])
            self.taken += 1
            self._filled.fill_(min(self.taken, chunks))
            self._order(slot)

    def batch(self, count: int, *names: str) -> list[torch.Tensor]:
        """Return the same random rows of ``faces`` and ``labels``, or random rows of ``empty``."""
        size = self._filled * self._stock[names[0]].shape[1]
        rows = (torch.rand(count, device=size.device) * (size - 1)).long()
        return [self._stock[name].flatten(0, 1)[rows] for name in names]

    def close(self) -> None:
        """End the workers."""
        self._pool.terminate()
