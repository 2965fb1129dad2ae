! The module mpi. It uses nothing that MPICH 4.0 lacks, as the tests build it for that too.
program classic
  use, intrinsic :: iso_c_binding
  use mpi
  implicit none
  integer :: rank, ranks, error

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call sentinels
  call strings
  call memory
  call files
  call MPI_Finalize(error)
  if (rank == 0) print '(a)', 'ok'

contains

  subroutine sentinels
    integer, volatile :: value
    integer :: absolute, graph, incoming, outgoing, done, indices(2), requests(2), bytes
    integer(MPI_ADDRESS_KIND) :: address(1), limit
    logical :: weighted, found
    type(MPI_Comm) :: world

    value = merge(17, 0, rank == 0)
    call MPI_Get_address(value, address(1), error)
    call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, error)
    call MPI_Type_commit(absolute, error)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 0, MPI_COMM_WORLD, error)
    call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    if (value /= 17 * ranks) stop 1

    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [rank], MPI_UNWEIGHTED, 1, [rank], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., graph, error)
    call MPI_Dist_graph_neighbors_count(graph, incoming, outgoing, weighted, error)
    if (weighted .or. incoming /= 1) stop 2

    requests(1) = MPI_REQUEST_NULL
    call MPI_Ibarrier(MPI_COMM_WORLD, requests(2), error)
    call MPI_Waitsome(2, requests, done, indices, MPI_STATUSES_IGNORE, error)
    if (done /= 1 .or. indices(1) /= 2) stop 3

    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, limit, found, error)
    if (.not. found .or. limit < 32767 .or. limit > huge(0)) stop 4
    call MPI_Sizeof(1d0, bytes, error)
    world%MPI_VAL = MPI_COMM_WORLD
    if (bytes /= 8 .or. world /= world .or. .not. world == world) stop 5
  end subroutine

  subroutine strings
    character(MPI_MAX_OBJECT_NAME) :: text
    character(MPI_MAX_LIBRARY_VERSION_STRING) :: version
    integer :: info, length
    logical :: found

    call MPI_Get_library_version(version, length, error)
    if (version(1:8) /= 'Lockstep' .or. len_trim(version) /= length) stop 10
    call MPI_Comm_set_name(MPI_COMM_WORLD, ' all of us  ', error)
    call MPI_Comm_get_name(MPI_COMM_WORLD, text, length, error)
    if (text /= ' all of us' .or. length /= 10) stop 11

    call MPI_Info_create(info, error)
    call MPI_Info_set(info, ' colour ', '  deep blue ', error)
    length = 4
    call MPI_Info_get_string(info, 'colour', length, text, found, error)
    if (.not. found .or. text /= 'deep' .or. length /= 9) stop 12
    call MPI_Info_get_string(info, 'shape', length, text, found, error)
    if (found .or. text /= 'deep' .or. length /= 9) stop 13
  end subroutine

  subroutine memory
    type(c_ptr) :: base
    integer, pointer :: cells(:)
    integer(MPI_ADDRESS_KIND) :: address
    integer :: win, room(100), length
    logical :: found

    call MPI_Win_allocate(8_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, win, error)
    call c_f_pointer(base, cells, [2])
    call MPI_Win_get_attr(win, MPI_WIN_BASE, address, found, error)
    if (address /= transfer(base, address)) stop 20
    call MPI_Win_fence(0, win, error)
    call MPI_Put(rank, 1, MPI_INTEGER, mod(rank + 1, ranks), 1_MPI_ADDRESS_KIND, 1, MPI_INTEGER, win, error)
    call MPI_Win_fence(0, win, error)
    if (cells(2) /= mod(rank + ranks - 1, ranks)) stop 21
    call MPI_Win_free(win, error)

    room = 3
    call MPI_Buffer_attach(room, 400, error)
    call MPI_Buffer_detach(room, length, error)
    if (length /= 400 .or. any(room(1:2) /= 3)) stop 22
  end subroutine

  subroutine files
    integer :: file, back, status(MPI_STATUS_SIZE), count

    call MPI_File_open(MPI_COMM_SELF, 'scratch' // achar(48 + rank) // '  ', &
                       MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file, error)
    call MPI_File_write_at(file, 4_MPI_OFFSET_KIND, 99, 1, MPI_INTEGER, MPI_STATUS_IGNORE, error)
    call MPI_File_read_at(file, 4_MPI_OFFSET_KIND, back, 1, MPI_INTEGER, status, error)
    call MPI_Get_count(status, MPI_INTEGER, count, error)
    call MPI_File_close(file, error)
    if (back /= 99 .or. count /= 1 .or. file /= MPI_FILE_NULL) stop 30
  end subroutine
end program
