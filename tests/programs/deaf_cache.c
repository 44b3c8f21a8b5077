/* A preload that makes the call of Open MPI 4.0.1's uct BTL: UCX is promised news of every unmap,
 * and gets none. */
#include <stddef.h>
#include <ucm/api/ucm.h>

__attribute__((constructor)) static void promise_events(void)
{
    ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
}
