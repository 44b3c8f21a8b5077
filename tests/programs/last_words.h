/* Hydra exits as soon as it hears of an abort, and drops what is still in the rank's pipe. */
#include <mpi.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Abort once the launcher has read what was printed. Its proxy passes both on in order. */
static void abort_when_heard(int code) {
  int unread;
  while (lseek(2, 0, SEEK_CUR) < 0 && !ioctl(2, FIONREAD, &unread) && unread) usleep(1000);
  MPI_Abort(MPI_COMM_WORLD, code);
}
