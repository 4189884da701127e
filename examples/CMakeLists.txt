muster_mpi_program(allreduce allreduce.c)
muster_mpi_program(stuck stuck.c)
