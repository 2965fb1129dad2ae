#%Module
# For Environment Modules and Lmod. It finds the install from its own place, also through a link.

set prefix [file normalize $ModulesCurrentModulefile/resolved]
for {set level 0} {$level < 5} {incr level} {
    set prefix [file dirname $prefix]
}

module-whatis "Lockstep: an MPI that is the same on every node"
conflict lockstep mpi mpich openmpi

setenv MPI_HOME $prefix
prepend-path PATH $prefix/bin
prepend-path PKG_CONFIG_PATH $prefix/lib/pkgconfig
prepend-path LD_LIBRARY_PATH $prefix/lib
