! mpi_f08: array sections with gaps act as their elements would side by side, in every kind of call.
program sections
  use mpi_f08
  implicit none
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  integer :: rank, ranks, next, last, i

  call MPI_Init()
  call MPI_Comm_rank(world, rank)
  call MPI_Comm_size(world, ranks)
  next = mod(rank + 1, ranks)
  last = mod(rank + ranks - 1, ranks)
  if (.not. MPI_SUBARRAYS_SUPPORTED) stop 1
  call every_count
  call soil_the_stack
  call every_kind_of_array
  call odd_datatypes
  call collectives
  call windows
  call refusals
  call MPI_Finalize()
  if (rank == 0) print '(a)', 'ok'

contains

  function numbers(owner, count)
    integer, intent(in) :: owner, count
    integer :: numbers(count)
    numbers = [(1000 * owner + i, i = 1, count)]
  end function

  ! A count may end anywhere in a section. Fortran's own PACK says what must arrive.
  subroutine every_count
    integer, asynchronous :: sent(5, 4, 6), received(7, 5, 3)
    integer :: theirs(5, 4, 6), expected(7, 5, 3), flat(24), count, arrived
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: statuses(2)

    sent = reshape(numbers(rank, size(sent)), shape(sent))
    theirs = reshape(numbers(last, size(sent)), shape(sent))
    do count = 0, 24
      received = -1
      call MPI_Irecv(received(7:1:-2, 2:4, 1:3:2), count, MPI_INTEGER, last, 0, world, requests(1))
      call MPI_Isend(sent(2:3, :, 6:1:-2), int(count, MPI_COUNT_KIND), MPI_INTEGER, next, 0, world, requests(2))
      call MPI_Waitall(2, requests, statuses)
      call MPI_Get_count(statuses(1), MPI_INTEGER, arrived)
      flat = pack(theirs(2:3, :, 6:1:-2), .true.)
      flat(count + 1:) = -1
      expected = -1
      expected(7:1:-2, 2:4, 1:3:2) = reshape(flat, [4, 3, 2])
      if (any(received /= expected) .or. arrived /= count) stop 10
    end do
  end subroutine

  subroutine echo(array, count, expected)
    type(*), intent(in) :: array(..)
    integer, intent(in) :: count, expected(count)
    integer :: back(count)
    call MPI_Sendrecv(array, count, MPI_INTEGER, 0, 0, back, count, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE)
    if (any(back /= expected)) stop 20
  end subroutine

  subroutine through_dummies(shaped, sized)
    integer :: shaped(:), sized(2, *)
    call echo(shaped, 3, [1, 3, 5])
    call echo(sized, 4, [1, 2, 3, 4])
  end subroutine

  ! Only gfortran 12 describes a pointer to a component beyond doubt. With another it must be refused.
  subroutine through_pointer(labels)
    use, intrinsic :: iso_fortran_env, only: compiler_version
    integer, pointer :: labels(:)
    integer :: error
    if (index(compiler_version(), 'version 12.') > 0) then
      call echo(labels, 3, [1, 2, 3])
      call echo(labels(::2), 2, [1, 3])
    else
      call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
      call MPI_Send(labels, 3, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_SELF, error)
      call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL)
      if (error == MPI_SUCCESS) stop 23
    end if
  end subroutine

  ! For the parts of a descriptor that gfortran leaves unset.
  subroutine soil_the_stack
    integer(8), volatile :: soil(2000)
    soil = 2_8**40
  end subroutine

  subroutine every_kind_of_array
    type pair
      real(8) :: weight
      integer :: label
    end type
    type(pair), target :: pairs(3)
    integer, pointer :: labels(:)
    integer, allocatable :: grown(:), grid(:, :)
    character(3) :: words(4), back(2)
    class(*), allocatable :: anything

    grown = numbers(0, 6)
    grid = reshape(grown, [2, 3])
    pairs = [(pair(0, i), i = 1, 3)]
    labels => pairs%label
    call echo(7, 1, [7])
    call echo(grown, 6, grown)
    call echo(grown(3), 4, grown(3:))
    call echo(grid, 6, grown)
    call echo(2 * grown(::2), 3, [2, 6, 10])
    call echo(numbers(0, 2), 2, [1, 2])
    call echo(cshift(grown, 1), 2, [2, 3])
    call echo(transpose(grid), 6, [1, 3, 5, 2, 4, 6])
    call echo(grown([4, 1]), 2, [4, 1])
    call echo(grown(5:4:2), 0, grown)
    call echo(labels, 3, [1, 2, 3])
    call echo(pairs%label, 3, [1, 2, 3])
    call through_dummies(grown(::2), grown)
    call through_pointer(labels)

    words = ['one', 'two', 'six', 'ten']
    call MPI_Sendrecv(words(::2), 6, MPI_CHARACTER, 0, 0, back, 6, MPI_CHARACTER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE)
    if (any(back /= ['one', 'six'])) stop 21

    ! This needs the compiler's description of the type, which the library supplies.
    allocate(anything, source=world)
    if (storage_size(anything) /= 32 .or. any([world, MPI_COMM_SELF] == MPI_COMM_NULL)) stop 22
  end subroutine

  ! The datatype describes the section as if it had no gaps.
  subroutine odd_datatypes
    integer, asynchronous :: received(12)
    type(MPI_Datatype) :: alternate
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: status
    logical :: cancelled

    call MPI_Type_vector(3, 1, 2, MPI_INTEGER, alternate)
    call MPI_Type_commit(alternate)
    received = 0
    call MPI_Irecv(received(1::2), 1, alternate, last, 1, world, requests(1))
    call MPI_Irecv(received(3::2), 1, alternate, last, 2, world, requests(2))
    call MPI_Send([1, 2, 3], 3, MPI_INTEGER, next, 1, world)
    call MPI_Send([4, 5, 6], 3, MPI_INTEGER, next, 2, world)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    if (any(received /= [1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6, 0])) stop 30

    call MPI_Irecv(received(1::2), 1, alternate, last, 3, world, requests(1))
    call MPI_Cancel(requests(1))
    call MPI_Wait(requests(1), status)
    call MPI_Test_cancelled(status, cancelled)
    if (.not. cancelled) stop 31
  end subroutine

  subroutine collectives
    integer, asynchronous :: mine(8), sums(12), table(3, ranks), ones(ranks), places(ranks)
    type(MPI_Request) :: request
    integer, allocatable :: gathered(:, :)
    integer :: round

    mine = numbers(0, 8)
    sums = 0
    call MPI_Iallreduce(mine(::2), sums(::3), 4, MPI_INTEGER, MPI_SUM, world, request)
    sums(2) = -5
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    if (any(sums /= [ranks, -5, 0, 3 * ranks, 0, 0, 5 * ranks, 0, 0, 7 * ranks, 0, 0])) stop 40

    call MPI_Allreduce_init(mine(2::2), sums(4:1:-1), 4, MPI_INTEGER, MPI_MAX, world, MPI_INFO_NULL, request)
    do round = 1, 3
      mine = round * numbers(rank, 8)
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      if (any(sums(:4) /= round * (1000 * (ranks - 1) + [8, 6, 4, 2]))) stop 41
    end do
    call MPI_Request_free(request)

    table = -1
    table(2, ranks - rank) = rank
    ones = 1
    places = [(ranks - i, i = 1, ranks)]
    call MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, table(2, :), ones, places, MPI_INTEGER, world)
    if (any(table(2, :) /= places) .or. any(table(::2, :) /= -1)) stop 42

    if (rank == 0) allocate(gathered(2, ranks))
    call MPI_Gather(table(:2, ranks - rank), 2, MPI_INTEGER, gathered, 2, MPI_INTEGER, 0, world)
    if (rank == 0) then
      if (any(gathered(2, :) /= ranks - 1 - places)) stop 43
    end if
  end subroutine

  subroutine windows
    integer, asynchronous :: exposed(4), mine(8)
    type(MPI_Win) :: win

    exposed = 1
    mine = numbers(rank, 8)
    call MPI_Win_create(exposed, 16_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, win)
    call MPI_Win_fence(0, win)
    call MPI_Accumulate(mine(::2), 4, MPI_INTEGER, next, 0_MPI_ADDRESS_KIND, 4, MPI_INTEGER, MPI_SUM, win)
    call MPI_Win_fence(0, win)
    call MPI_Get(mine(2::2), 4, MPI_INTEGER, next, 0_MPI_ADDRESS_KIND, 4, MPI_INTEGER, win)
    call MPI_Win_fence(0, win)
    if (any(exposed /= 1000 * last + [2, 4, 6, 8]) .or. any(mine /= numbers(rank, 8))) stop 50
    call MPI_Win_free(win)
  end subroutine

  subroutine refusals
    character(MPI_MAX_ERROR_STRING) :: message
    integer :: array(400), error, class, length
    type(MPI_Comm) :: lenient

    call MPI_Comm_dup(world, lenient)
    call MPI_Comm_set_errhandler(lenient, MPI_ERRORS_RETURN)
    call MPI_Send(array(::100), 5, MPI_INTEGER, next, 0, lenient, error)
    call MPI_Error_class(error, class)
    call MPI_Error_string(error, message, length)
    if (class /= MPI_ERR_BUFFER .or. index(message, 'MPI_Send') * index(message, 'section') == 0) stop 60
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
    call MPI_Buffer_attach(array(::2), 800, error)
    call MPI_Error_class(error, class)
    if (class /= MPI_ERR_BUFFER) stop 61
  end subroutine
end program
