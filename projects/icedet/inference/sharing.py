"""Sharing a list of images among torchrun's ranks."""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from itertools import islice
from typing import Any, TypeVar

from icedet.core.ranks import rank_and_world_size

Item = TypeVar("Item")
Result = TypeVar("Result")

ROUND_SIZE = 64


def shared(
    work: Callable[[Sequence[Item]], Iterator[Result]], items: Sequence[Item]
) -> Iterator[Result]:
    """Run ``work``, which yields one result per item, on this rank's share.

    Rank 0 yields every rank's results in the order of ``items``, the others none; all must run
    the iterator to its end. Results travel over gloo a round at a time, so memory is bounded.
    """
    rank, world_size = rank_and_world_size()
    if world_size == 1:
        yield from work(items)
        return

    import torch.distributed as dist

    owned = not dist.is_initialized()
    if owned:
        dist.init_process_group("gloo", timeout=timedelta(hours=6))
    own = work(items[rank::world_size])
    for _ in range(0, len(items), ROUND_SIZE * world_size):
        parts: list[Any] = [None] * world_size
        dist.gather_object(list(islice(own, ROUND_SIZE)), None if rank else parts)
        if rank == 0:
            count = sum(map(len, parts))
            yield from (parts[index % world_size][index // world_size] for index in range(count))
    dist.barrier()
    if owned:
        dist.destroy_process_group()
