/* Programs built against MPICH's own header import these constants as data. */
#define AS_DATA(type, name) type const lockstep_##name __asm__(#name) = name
AS_DATA(int *, MPI_UNWEIGHTED);
AS_DATA(int *, MPI_WEIGHTS_EMPTY);
AS_DATA(MPI_T_pvar_handle, MPI_T_PVAR_ALL_HANDLES);

static MPI_F08_status ignored[2];
MPI_Fint *MPI_F_STATUS_IGNORE = &ignored[0].count_lo;
MPI_Fint *MPI_F_STATUSES_IGNORE = &ignored[1].count_lo;
MPI_F08_status *MPI_F08_STATUS_IGNORE = &ignored[0];
MPI_F08_status *MPI_F08_STATUSES_IGNORE = &ignored[1];
