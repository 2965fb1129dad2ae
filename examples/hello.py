"""Each rank says where it runs, and all add up their numbers.

    pip install mpi4py
    mpiexec -n 4 python3 hello.py
"""
from mpi4py import MPI

world = MPI.COMM_WORLD
total = world.allreduce(world.rank)
print(f"Hello from rank {world.rank} of {world.size} on {MPI.Get_processor_name()}: the ranks add up to {total}")
