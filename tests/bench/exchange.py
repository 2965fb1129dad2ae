"""Two ranks swap arrays and pickled objects. It has the arguments and the output of timing.h."""
import statistics
import sys
from collections.abc import Callable

import numpy
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
PARTNER = WORLD.rank ^ 1


def swap_array(ours: numpy.ndarray, theirs: numpy.ndarray) -> None:
    ours += 1
    WORLD.Sendrecv(ours, PARTNER, recvbuf=theirs, source=PARTNER)
    assert theirs[-1] == ours[-1]


def swap_object(ours: numpy.ndarray, _: numpy.ndarray) -> None:
    data = ours.tobytes()
    assert WORLD.sendrecv(data, PARTNER, source=PARTNER) == data


def seconds(operation: Callable[..., None], size: int, repetitions: int) -> float:
    ours, theirs = numpy.zeros(size // 8), numpy.zeros(size // 8)
    WORLD.Barrier()
    start = MPI.Wtime()
    for _ in range(repetitions):
        operation(ours, theirs)
    return WORLD.allreduce((MPI.Wtime() - start) / repetitions, MPI.MAX)


for operation in (swap_array, swap_object):
    for size in map(int, sys.argv[2:] if sys.argv[1] in operation.__name__ else []):
        repetitions = 1 + int(0.01 / seconds(operation, size, 20))
        median = statistics.median(seconds(operation, size, repetitions) for _ in range(5))
        if WORLD.rank == 0:
            print(f"{operation.__name__}/{size} {median * 1e6:.3f}")
