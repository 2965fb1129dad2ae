! Each rank says where it runs, and all add up their numbers.
!
!     mpifort hello.f90 -o hello
!     mpiexec -n 4 ./hello
program hello
  use mpi_f08
  implicit none
  character(MPI_MAX_PROCESSOR_NAME) :: host
  integer :: rank, ranks, length, total

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call MPI_Get_processor_name(host, length)

  call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  print '(*(g0))', 'Hello from rank ', rank, ' of ', ranks, ' on ', trim(host), ': the ranks add up to ', total

  call MPI_Finalize()
end program
