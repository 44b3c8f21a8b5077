/* Finds the real verbs functions, which RTLD_NEXT misses in a library loaded with RTLD_LOCAL. */
#include <string.h>

#include "tracer.h"

static void *find_in(void *scope, const char *name, const char *version)
{
    Dl_info self, owner;
    /* dlsym may choose the oldest version, whose structures differ. */
    void *function = version ? dlvsym(scope, name, version) : NULL;
    if (!function)
        function = dlsym(scope, name);
    if (!function || !dladdr(function, &owner) || !dladdr((void *)find_in, &self) ||
        owner.dli_fbase == self.dli_fbase)
        return NULL;
    /* Never closed, since we keep the address. */
    dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    return function;
}

static void *find_from(const char *module, const char *name, const char *version)
{
    void *handle = dlopen(module, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle)
        return NULL;
    void *function = find_in(handle, name, version);
    dlclose(handle);
    return function;
}

void *find_function(const char *name, const char *version, const void *caller)
{
    Dl_info calling;
    int error = errno;
    const char *library = strncmp(name, "mlx5", 4) ? "libibverbs.so.1" : "libmlx5.so.1";
    void *function = find_in(RTLD_NEXT, name, version);
    /* The caller may bring its own copy, under another name. */
    if (!function && dladdr(caller, &calling))
        function = find_from(calling.dli_fname, name, version);
    if (!function)
        function = find_from(library, name, version);
    dlerror();
    errno = error;
    return function;
}
