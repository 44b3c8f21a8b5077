! A cycle of waits through the mpi_f08 module. Tests find a line by the word in its comment.
program calls
  use mpi_f08
  implicit none
  integer :: rank, number
  type(MPI_Comm) :: copy
  type(MPI_Request) :: request

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy)
  call MPI_Irecv(number, 1, MPI_INTEGER, mod(rank + 1, 4), 7, copy, request)
  call MPI_Wait(request, MPI_STATUS_IGNORE) ! wait-cycle
  call MPI_Finalize()
end program
