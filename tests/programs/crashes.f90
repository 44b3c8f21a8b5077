! Usage: crashes automatic|threads|allocate N. It takes an array of N by N.
program crashes
  use mpi
  use omp_lib
  implicit none
  interface
    subroutine until_traced() bind(c)
    end subroutine
  end interface
  character(16) :: what, word
  integer :: error, provided, n
  real(8), allocatable :: grid(:, :)
  call get_command_argument(1, what)
  call get_command_argument(2, word)
  read (word, *) n
  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, error)
  call until_traced()
  if (what == 'automatic') call work(n)
  if (what == 'threads') then
    !$omp parallel num_threads(2)
    if (omp_get_thread_num() == 1) call work(n)
    !$omp end parallel
  end if
  if (what == 'allocate') allocate (grid(n, n)) ! the request
  call MPI_Finalize(error)
contains
  subroutine work(n)
    integer, intent(in) :: n
    real(8) :: a(n, n)
    call random_number(a)
    print *, sum(a)
  end subroutine
end program
