C     mpif.h in fixed form, with buffers of several types in one file.
      program header
      implicit none
      include 'mpif.h'
      integer rank, ranks, error, total, which, key, copy, value, type
      integer requests(2), status(MPI_STATUS_SIZE)
      integer lengths(2), places(2), types(2), extent
      double precision half, start
      logical found
      external doubled

      call MPI_INIT(error)
      start = MPI_WTIME()
      call MPI_COMM_RANK(MPI_COMM_WORLD, rank, error)
      call MPI_COMM_SIZE(MPI_COMM_WORLD, ranks, error)
      total = 1
      half = 0.5d0
      call MPI_ALLREDUCE(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM,
     &                   MPI_COMM_WORLD, error)
      call MPI_ALLREDUCE(MPI_IN_PLACE, half, 1, MPI_DOUBLE_PRECISION,
     &                   MPI_SUM, MPI_COMM_WORLD, error)
      if (total .ne. ranks .or. nint(2 * half) .ne. ranks) stop 1

C     Indices count from 1.
      requests(1) = MPI_REQUEST_NULL
      call MPI_IRECV(total, 1, MPI_INTEGER, rank, 7, MPI_COMM_WORLD,
     &               requests(2), error)
      call MPI_SEND(41, 1, MPI_INTEGER, rank, 7, MPI_COMM_WORLD, error)
      call MPI_WAITANY(2, requests, which, status, error)
      if (which .ne. 2 .or. status(MPI_TAG) .ne. 7) stop 2
      call MPI_WAITANY(2, requests, which, MPI_STATUS_IGNORE, error)
      if (which .ne. MPI_UNDEFINED .or. total .ne. 41) stop 3
      if (MPI_STATUS_IGNORE(MPI_TAG) .ne. 0) stop 4

C     MPI-1 has default integers for attributes and displacements.
      call MPI_KEYVAL_CREATE(doubled, MPI_NULL_DELETE_FN, key, 2, error)
      call MPI_ATTR_PUT(MPI_COMM_WORLD, key, -21, error)
      call MPI_COMM_DUP(MPI_COMM_WORLD, copy, error)
      call MPI_ATTR_GET(copy, key, value, found, error)
      if (.not. found .or. value .ne. -42) stop 5
      call MPI_ATTR_GET(MPI_COMM_WORLD, MPI_TAG_UB, value, found, error)
      if (.not. found .or. value .lt. 32767) stop 6
      lengths = 1
      places = (/ 0, 12 /)
      types = MPI_INTEGER
      call MPI_TYPE_STRUCT(2, lengths, places, types, type, error)
      call MPI_TYPE_EXTENT(type, extent, error)
      if (extent .ne. 16) stop 7

      if (abs(MPI_WTIME() - start - 50) .ge. 50) stop 8
      call MPI_FINALIZE(error)
      if (rank .eq. 0) print '(a)', 'ok'
      end

      subroutine doubled(comm, key, factor, old, new, keep, error)
      integer comm, key, factor, old, new, error
      logical keep
      new = factor * old
      keep = .true.
      error = 0
      end
