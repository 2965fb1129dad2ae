! What Fortran adds to a call: ranks 0 and 1 bounce 8 bytes through C's interface and each of Fortran's.
!
!     mpifort -O2 fortran.f90 -o fortran && mpiexec -n 2 ./fortran
module ways
  use, intrinsic :: iso_c_binding
  implicit none
  integer :: rank, peer
  real(8) :: cell(1) = 0

contains

  subroutine in_c(sends)
    use mpi, only: MPI_COMM_WORLD, MPI_REAL8
    logical, value :: sends
    integer :: error
    interface
      integer(c_int) function send(buffer, count, datatype, to, tag, comm) bind(c, name='MPI_Send')
        import
        real(c_double) :: buffer(*)
        integer(c_int), value :: count, datatype, to, tag, comm
      end function
      integer(c_int) function receive(buffer, count, datatype, from, tag, comm, status) bind(c, name='MPI_Recv')
        import
        real(c_double) :: buffer(*)
        integer(c_int), value :: count, datatype, from, tag, comm
        integer(c_intptr_t), value :: status
      end function
    end interface
    if (sends) error = send(cell, 1, MPI_REAL8, peer, 0, MPI_COMM_WORLD)
    if (.not. sends) error = receive(cell, 1, MPI_REAL8, peer, 0, MPI_COMM_WORLD, 1_c_intptr_t)
  end subroutine

  subroutine classic(sends)
    use mpi
    logical, value :: sends
    integer :: error
    if (sends) call MPI_Send(cell, 1, MPI_REAL8, peer, 0, MPI_COMM_WORLD, error)
    if (.not. sends) call MPI_Recv(cell, 1, MPI_REAL8, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  end subroutine

  subroutine modern(sends)
    use mpi_f08
    logical, value :: sends
    if (sends) call MPI_Send(cell, 1, MPI_REAL8, peer, 0, MPI_COMM_WORLD)
    if (.not. sends) call MPI_Recv(cell, 1, MPI_REAL8, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
  end subroutine

  ! Nanoseconds for half a round trip.
  real(8) function timed(way)
    use mpi, only: MPI_Wtime
    procedure(classic) :: way
    integer, parameter :: trips = 5000
    integer :: step
    timed = MPI_Wtime()
    do step = 1, 2 * trips
      call way(mod(step, 2) == rank)
    end do
    timed = (MPI_Wtime() - timed) / (2 * trips) * 1d9
  end function
end module

program bench
  use mpi_f08
  use ways
  implicit none
  character(*), parameter :: cases(2) = ['ping-pong    ', 'MPI_PROC_NULL']
  real(8) :: best(3)
  integer :: which, round

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  if (rank == 0) print '(a13, 3a9)', 'ns, best', 'C', 'mpi', 'mpi_f08'
  do which = 1, 2
    peer = merge(1 - rank, MPI_PROC_NULL, which == 1)
    best = huge(best)
    do round = 1, 100
      best(1) = min(best(1), timed(in_c))
      best(2) = min(best(2), timed(classic))
      best(3) = min(best(3), timed(modern))
    end do
    if (rank == 0) print '(a13, 3f9.1)', cases(which), best
  end do
  call MPI_Finalize()
end program
