! Jobs that stand still. Usage: hangs MODE. Tests find a line by the word in its comment.
program hangs
  use mpi
  implicit none
  character(32) :: mode
  integer :: rank, ranks, error, number, total, unit

  call get_command_argument(1, mode)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  number = 1
  if (mode == 'recv-cycle') then
    call MPI_Recv(number, 1, MPI_INTEGER, mod(rank + 1, ranks), 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error) ! recv-cycle
  else if (mode == 'mismatch' .and. rank == 1) then
    call MPI_Bcast(number, 1, MPI_INTEGER, ranks - 1, MPI_COMM_WORLD, error) ! mismatch-odd
  else if (mode == 'mismatch') then
    call MPI_Allreduce(number, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error) ! mismatch-rest
  else if (mode == 'fifo' .and. rank == 1) then
    call execute_command_line('mkfifo input.fifo')
    open (newunit=unit, file='input.fifo', action='read') ! fifo-open
  end if
  call MPI_Barrier(MPI_COMM_WORLD, error) ! last-barrier
  call MPI_Finalize(error)
end program
