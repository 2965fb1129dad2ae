! Makes one barrier through each interface, for profiler.c to count.
program profiled
  use mpi_f08
  implicit none
  integer :: numbers(4)

  numbers = 0
  call MPI_Init()
  call MPI_Barrier(MPI_COMM_WORLD)
  call classic
  call header
  call PMPI_Barrier(MPI_COMM_WORLD)
  call MPI_Send(numbers(::2), 2, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_WORLD)
  call MPI_Finalize()
end program

subroutine classic
  use mpi
  integer :: error
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call PMPI_Barrier(MPI_COMM_WORLD, error)
end subroutine

subroutine header
  include 'mpif.h'
  integer :: error
  call MPI_Barrier(MPI_COMM_WORLD, error)
end subroutine
