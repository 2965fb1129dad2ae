! What the modules mpi and mpi_f08 share. They hold no code: libmpifort has all that they declare.
module lockstep_mpi_types
  use, intrinsic :: iso_c_binding, only: c_int
  implicit none
  private :: c_int

@numbers

  type, bind(c) :: MPI_Status
    integer(c_int), private :: count_lo, count_hi_and_cancelled
    integer(c_int) :: MPI_SOURCE, MPI_TAG, MPI_ERROR
  end type

@handle types

#if defined(__GFORTRAN__) && __GNUC__ >= 8
  private :: lockstep_sizeof
  interface MPI_Sizeof
    subroutine lockstep_sizeof(x, size, ierror)
      type(*), dimension(..), intent(in) :: x
      integer(4), intent(out) :: size
      integer(4), optional, intent(out) :: ierror
    end subroutine
  end interface
  interface PMPI_Sizeof
    procedure lockstep_sizeof
  end interface
#endif
end module

module mpi
  use, intrinsic :: iso_c_binding, only: c_ptr
  use lockstep_mpi_types
  implicit none
  private :: c_ptr

@integer handles
@integers.f
@sentinels.f

  interface
    subroutine MPI_F_sync_reg(buf)
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: buf
      !DIR$ IGNORE_TKR buf
      type(*) :: buf(*)
    end subroutine
  end interface

@interfaces
end module
