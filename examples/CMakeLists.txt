muster_mpi_program(allreduce allreduce.c)
