AC_INIT([hello], [1])
AC_PROG_CC([mpicc])
AC_PROG_CXX([mpicxx])
AC_PROG_FC([mpifort])
AC_CHECK_FUNC([MPI_Init], [], [AC_MSG_ERROR([no MPI in C])])
AC_CHECK_HEADER([mpi.h], [], [AC_MSG_ERROR([no mpi.h])])
AC_FC_LIBRARY_LDFLAGS
AC_FC_WRAPPERS
AC_LANG([Fortran])
AC_LINK_IFELSE([AC_LANG_PROGRAM([], [
      use mpi
      call MPI_Init(ierror)])], [], [AC_MSG_ERROR([no MPI in Fortran])])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
