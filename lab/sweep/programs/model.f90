! A small job in Fortran. $MODE adds a bug.
program model
  implicit none
  include 'mpif.h'
  character(32) :: mode
  real(8), allocatable :: field(:)
  integer :: error, cells

  call MPI_Init(error)
  call get_environment_variable('MODE', mode)
  cells = 2**23
  allocate(field(cells))
  field(1:1024) = 0
  select case (mode)
  case ('large-frame')
    call smooth(cells)
  case ('huge-malloc')
    deallocate(field)
    allocate(field(2_8**42))
  case ('bounds')
    field(cells + 1) = 1
  case ('bad-path')
    open(10, file='namelist.input', status='old')
  case ('abort')
    error stop 'CFL condition violated'
  end select
  call MPI_Bcast(field, 2**17, MPI_DOUBLE_PRECISION, 0, MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
contains
  subroutine smooth(n)
    integer :: n
    real(8) :: copy(n)
    copy = 1
    field(1) = sum(copy)
  end subroutine
end program
