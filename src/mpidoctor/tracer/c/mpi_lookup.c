/* Finds the definition that the loader would have bound a call to, and tells the library's ABI. */
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "calls.h"

enum { BINDING_BITS = 12, BINDING_TRIES = 16, NO_MODULE = INT_MAX };

struct mpi mpi;
static int modules_at_start;

/* For libraries that were loaded later, by caller and wrapper. Entries are never replaced. */
static struct binding {
    uint64_t key;
    struct next next;
} bindings[1 << BINDING_BITS];

struct search {
    /* The module that holds this address or, for NULL, the one with the wanted number. */
    const void *address;
    int wanted, number;
    char name[PATH_MAX];
};

static int visit_module(struct dl_phdr_info *info, size_t size, void *argument)
{
    struct search *search = argument;
    bool is_found = !search->address && search->number == search->wanted;
    (void)size;
    for (int i = 0; search->address && i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        uintptr_t offset = (uintptr_t)search->address - info->dlpi_addr - segment->p_vaddr;
        is_found |= segment->p_type == PT_LOAD && offset < segment->p_memsz;
    }
    if (is_found)
        snprintf(search->name, sizeof search->name, "%s", info->dlpi_name);
    else
        search->number++;
    return is_found;
}

/* Its place in the order of loading. dladdr would search all its symbols as well. */
static int find_module(struct search *search, const void *address, int wanted)
{
    search->address = address;
    search->wanted = wanted;
    search->number = *search->name = 0;
    return dl_iterate_phdr(visit_module, search) ? search->number : NO_MODULE;
}

/* Another library's constructor may call MPI before this one has run. */
__attribute__((constructor)) static void count_modules(void)
{
    struct search search;
    if (!modules_at_start && find_module(&search, NULL, -1) == NO_MODULE)
        modules_at_start = search.number;
}

static void *find_under(const char *module, const char *symbol)
{
    void *handle = *module ? dlopen(module, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!handle)
        return NULL;
    void *function = dlsym(handle, symbol);
    dlclose(handle);
    return is_own_code((uintptr_t)function) ? NULL : function;
}

/* A global definition wins if it was there when the caller was loaded. Otherwise the caller's own
 * libraries do: two Python modules may bring an MPI and a serial stand-in for one. */
static void *resolve(const char *symbol, const void *caller, bool *is_for_all)
{
    struct search search;
    void *global = dlsym(RTLD_NEXT, symbol);
    int owner = global ? find_module(&search, global, 0) : NO_MODULE;
    *is_for_all = owner < modules_at_start;
    if (*is_for_all)
        return global;
    int calling = find_module(&search, caller, 0);
    void *function = owner < calling ? global : find_under(search.name, symbol);
    if (!function)
        function = global;
    /* The caller came by a jump, or leaves MPI to the module that loaded it. */
    for (int i = modules_at_start; !function && find_module(&search, NULL, i) != NO_MODULE; i++)
        function = find_under(search.name, symbol);
    /* Never closed, since we keep the address. */
    if (function && find_module(&search, function, 0) != NO_MODULE)
        dlopen(search.name, RTLD_LAZY | RTLD_NOLOAD);
    return function;
}

bool is_defined(const char *symbol, const void *caller)
{
    bool is_for_all;
    count_modules();
    return resolve(symbol, caller, &is_for_all);
}

/* By what the library itself defines: a layer that translates has another ABI than its backend. */
static bool describe(const void *comm_rank, struct mpi *found)
{
    struct search search, other;
    int number = find_module(&search, comm_rank, 0);
    const char *name = search.name, *file = strrchr(name, '/');
    void *openmpi = find_under(name, "ompi_mpi_comm_world");
    void *mpich = find_under(name, "MPIR_Dup_fn");
    if (strstr(file ? file : name, "abi"))
        return false;
    if (openmpi && find_module(&other, openmpi, 0) == number)
        *found = (struct mpi){.has_pointers = true, .any_source = -1, .no_process = -2};
    else if (mpich && find_module(&other, mpich, 0) == number)
        *found = (struct mpi){.any_source = -2, .no_process = -1, .world = 0x44000000,
                              .self = 0x44000001, .no_communicator = 0x04000000,
                              .no_request = 0x2c000000};
    else
        return false;
#define FIND(field, symbol) (found->field = find_under(name, "PMPI_" symbol))
    FIND(type_size, "Type_size");
    return FIND(initialized, "Initialized") && FIND(finalized, "Finalized") &&
           FIND(query_thread, "Query_thread") && FIND(comm_rank, "Comm_rank") &&
           FIND(comm_size, "Comm_size") && FIND(comm_group, "Comm_group") &&
           FIND(translate_ranks, "Group_translate_ranks") && FIND(group_free, "Group_free") &&
           (!found->has_pointers ||
            (FIND(comm_f2c, "Comm_f2c") && FIND(request_f2c, "Request_f2c")));
}

/* Only the first library of a known ABI is recorded. */
static bool leads_to_known_mpi(const void *caller)
{
    /* Not the tracer's: a constructor may call MPI before tracing has begun. */
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static const void *known;
    const char *wish = getenv("MPIDOCTOR_TRACE_CALLS");
    struct mpi found;
    bool is_for_all;
    if (wish && strcmp(wish, "0") == 0)
        return false;
    const void *comm_rank = resolve("PMPI_Comm_rank", caller, &is_for_all);
    if (comm_rank && !__atomic_load_n(&known, __ATOMIC_ACQUIRE) && describe(comm_rank, &found)) {
        pthread_mutex_lock(&mutex);
        if (!known) {
            mpi = found;
            __atomic_store_n(&known, comm_rank, __ATOMIC_RELEASE);
        }
        pthread_mutex_unlock(&mutex);
    }
    return comm_rank && comm_rank == __atomic_load_n(&known, __ATOMIC_ACQUIRE);
}

/* The entry for a key, which may still be empty, or NULL when there is no room. */
static struct next *binding_for(uint64_t key)
{
    for (size_t i = 0; i < BINDING_TRIES; i++) {
        size_t slot = ((key >> (64 - BINDING_BITS)) + i) % (1 << BINDING_BITS);
        struct binding *binding = &bindings[slot];
        uint64_t found = __atomic_load_n(&binding->key, __ATOMIC_RELAXED);
        if (!found)
            found = __sync_val_compare_and_swap(&binding->key, 0, key);
        if (!found || found == key)
            return &binding->next;
    }
    return NULL;
}

struct next find_next(struct wrapper *wrapper, const void *caller)
{
    struct next next, *kept = binding_for(mix(mix((uintptr_t)caller) ^ (uintptr_t)wrapper) | 1);
    if (kept && __atomic_load_n(&kept->function, __ATOMIC_ACQUIRE))
        return *kept;
    int error = errno;
    bool is_for_all;
    count_modules();
    next.function = resolve(wrapper->symbol, caller, &is_for_all);
    next.is_known = next.function && leads_to_known_mpi(caller);
    /* mpi4py asks for the version before it chooses between MPI_Send_c and MPI_Send. */
    clear_weak_references(caller);
    if (is_for_all && wrapper->function != F_Get_version)
        kept = &wrapper->next;
    if (kept) {
        kept->is_known = next.is_known;
        __atomic_store_n(&kept->function, next.function, __ATOMIC_RELEASE);
    }
    dlerror();
    errno = error;
    return next;
}
