! The steps of standing.c. -DF08 and -DHEADER choose another binding than `use mpi`.
program standing
#if defined(F08)
  use mpi_f08
  implicit none
  type(MPI_Request) :: request
#elif defined(HEADER)
  implicit none
  include 'mpif.h'
  integer :: request
#else
  use mpi
  implicit none
  integer :: request
#endif
  integer, parameter :: many = 2**20
  integer, save :: large(many), total(1)
  integer :: rank, e
  character(16) :: text

  call get_environment_variable('PMI_RANK', text)
  if (text == '') call get_environment_variable('OMPI_COMM_WORLD_RANK', text)
  read (text, *) rank
  call step('Init')
  call MPI_Init(e) ! Init
  call step('Recv')
  if (rank == 1) call MPI_Send(large, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, e)
  if (rank == 0) call MPI_Recv(large, 1, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e) ! Recv
  call step('Send')
  if (rank == 1) call MPI_Recv(large, many, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
  if (rank == 0) call MPI_Send(large, many, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, e) ! Send
  call step('Barrier')
  call MPI_Barrier(MPI_COMM_WORLD, e) ! Barrier
  call step('Allreduce')
  call MPI_Allreduce(large, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e) ! Allreduce
  call step('Bcast')
  call MPI_Bcast(large, 1, MPI_INTEGER, 1, MPI_COMM_WORLD, e) ! Bcast
  if (rank == 0) call MPI_Irecv(large, 1, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, request, e)
  call step('Wait')
  if (rank == 1) call MPI_Send(large, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, e)
  if (rank == 0) call MPI_Wait(request, MPI_STATUS_IGNORE, e) ! Wait
  call step('Finalize')
  call MPI_Finalize(e) ! Finalize

contains

  subroutine step(name)
    use iso_c_binding, only: c_int
    character(*), intent(in) :: name
    logical :: may_go
    interface
      subroutine usleep(microseconds) bind(c)
        import c_int
        integer(c_int), value :: microseconds
      end subroutine
    end interface

    if (rank == 0) print '(a, 1x, i0)', name, getpid()
    flush (6)
    do while (rank == 1)
      inquire (file=name, exist=may_go)
      if (may_go) exit
      call usleep(10000)
    end do
  end subroutine
end program
