/* A preload that makes the call of Open MPI 4.0.1's uct BTL: UCX is promised news of every unmap,
 * and gets none. */
#define _GNU_SOURCE
#include <dlfcn.h>

enum { UCM_EVENT_VM_UNMAPPED = 1 << 17 };

__attribute__((constructor)) static void promise_events(void)
{
    void (*promise)(int) = dlsym(dlopen("libucm.so.0", RTLD_NOW | RTLD_GLOBAL), "ucm_set_external_event");
    if (promise)
        promise(UCM_EVENT_VM_UNMAPPED);
}
