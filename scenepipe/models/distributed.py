"""Running a stage as several ranks under torchrun. One process needs none of torch."""

import hashlib
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

from pydantic import Field

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.parallel import cores
from scenepipe.core.params import Section


class DistributedParams(Section):
    processes: Annotated[int, Field(ge=1)]
    hosts: Annotated[int, Field(ge=1)]
    address: str
    port: Annotated[int, Field(ge=1, le=65535)]


@dataclass(frozen=True)
class World:
    rank: int = 0
    size: int = 1
    local_rank: int = 0

    @property
    def writes(self) -> bool:
        """One rank on each host writes the outputs, so hosts need no shared disk."""
        return self.local_rank == 0

    def say(self, message: str) -> None:
        if self.writes:
            print(message)

    def exchange(self, data: bytes) -> list[bytes]:
        """Give `data` to every rank and return what each gave, in the order of their ranks."""
        if self.size == 1:
            return [data]
        import torch
        import torch.distributed as dist

        lengths = torch.zeros(self.size, dtype=torch.int64)
        lengths[self.rank] = len(data)
        dist.all_reduce(lengths)
        parts = []
        for rank, length in enumerate(lengths.tolist()):
            part = bytearray(data) if rank == self.rank else bytearray(length)
            if length:
                dist.broadcast(torch.frombuffer(part, dtype=torch.uint8), rank)
            parts.append(bytes(part))
        return parts

    def from_first(self, data: bytes) -> bytes:
        """What the first rank gave."""
        return self.exchange(b"" if self.rank else data)[0]

    def require_same(self, value: object) -> None:
        if (
            self.size > 1
            and len(set(self.exchange(hashlib.sha256(repr(value).encode()).digest()))) > 1
        ):
            raise ScenepipeError(
                "The hosts differ in their data, params or code. Check out the same commit and "
                "data on each, and run the same command."
            )


def launch(module: str, params: DistributedParams) -> None:
    """If the params ask for several ranks, run `module` under torchrun in our place and exit."""
    if params.processes * params.hosts == 1 or "LOCAL_RANK" in os.environ:
        return
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.run import main as torchrun

    rendezvous = ["--standalone", "--local-addr=127.0.0.1"]
    if params.hosts > 1:
        host = os.environ.get("NODE_RANK", "")
        if host not in map(str, range(params.hosts)):
            raise ScenepipeError(
                f"distributed.hosts is {params.hosts}, so set NODE_RANK on each host to its "
                f"number, from 0 to {params.hosts - 1}."
            )
        rendezvous = [f"--nnodes={params.hosts}", f"--node-rank={host}"]
        rendezvous += [f"--master-addr={params.address}", f"--master-port={params.port}"]
    elif sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    # Where this is not set, torchrun leaves each rank one thread.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cores() // params.processes)))
    logging.getLogger("torch.distributed.elastic").setLevel(logging.CRITICAL)
    try:
        torchrun([*rendezvous, f"--nproc-per-node={params.processes}", "--module", module])
    except ChildFailedError:
        raise ScenepipeError("A rank stopped; its message is above.") from None
    except SignalException:
        raise KeyboardInterrupt from None
    except RuntimeError as error:
        raise ScenepipeError(
            f"The ranks could not connect at {params.address}:{params.port}: {error}"
        ) from None
    sys.exit(0)


@contextmanager
def joined(device: str) -> Iterator[World]:
    """Join the other ranks, if there are any. CUDA tensors go by NCCL and the rest by Gloo."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield World()
        return
    import torch
    import torch.distributed as dist

    local_rank = int(os.environ["LOCAL_RANK"])
    if device == "mps" or (device == "cuda" and local_rank >= torch.cuda.device_count()):
        raise ScenepipeError(
            "distributed.processes needs one CUDA GPU for each process. Lower it, or set "
            "device to cpu."
        )
    if device == "cuda":
        torch.cuda.set_device(local_rank)
    backend = "cpu:gloo,cuda:nccl" if device == "cuda" else "gloo"
    dist.init_process_group(backend, timeout=timedelta(hours=1))
    world = World(dist.get_rank(), dist.get_world_size(), local_rank)
    yield world
    world.exchange(b"")  # No host's DVC takes the outputs while another host still writes them.
    dist.destroy_process_group()
