/* The loaded modules. Frames name theirs at once, since dlclose frees the addresses for another. */
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "tracer.h"

static unsigned module_count, path_bytes;
static uint64_t own_start, own_end, loader_start, loader_end, greenlet_start, greenlet_end;
/* The loader's count of loads and unloads: at the last whole scan, and when each was last seen. */
static unsigned long long scanned, seen[MODULES];

static const char *full_path(const char *name)
{
    static char path[PATH_MAX];
    if (!*name) {
        ssize_t length = readlink("/proc/self/exe", path, sizeof path - 1);
        path[length < 0 ? 0 : length] = '\0';
        return path;
    }
    if (*name == '/' || !strchr(name, '/') || !getcwd(path, sizeof path) ||
        strlen(path) + strlen(name) + 2 > sizeof path)
        return name;
    return strcat(strcat(path, "/"), name);
}

static bool is_known(unsigned index, const struct module *found, const char *name)
{
    const struct module *known = &trace->modules[index];
    const char *path = trace->paths + known->path_at;
    /* By its ending, since a relative name was completed in what was then the directory. */
    return known->bias == found->bias && known->end == found->end && strlen(path) >= strlen(name) &&
           strcmp(path + strlen(path) - strlen(name), name) == 0;
}

static void note_module(struct module found, const char *name, unsigned long long changes)
{
    for (unsigned i = 0; i < module_count; i++) {
        if (is_known(i, &found, name)) {
            seen[i] = changes;
            return;
        }
    }
    const char *path = full_path(name), *file_name = strrchr(name, '/');
    size_t bytes = strlen(path) + 1;
    if (module_count == MODULES || bytes > PATH_BYTES - path_bytes) {
        trace->dropped++;
        return;
    }
    memcpy(trace->paths + path_bytes, path, bytes);
    found.path_at = path_bytes;
    path_bytes += bytes;
    IN_ORDER();
    trace->modules[module_count] = found;
    seen[module_count++] = changes;
    /* A rank gets its file even when it holds little: that too is an answer. */
    if (file_name && strncmp(file_name, "/libmpi", 7) == 0)
        publish();
}

static int visit(struct dl_phdr_info *info, size_t size, void *result)
{
    unsigned long long changes = info->dlpi_adds + info->dlpi_subs;
    struct module found = {info->dlpi_addr, UINT64_MAX, 0, 0};
    (void)size;
    if (changes == __atomic_load_n(&scanned, __ATOMIC_RELAXED))
        return 1;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        uint64_t start = found.bias + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_LOAD) {
            found.start = start < found.start ? start : found.start;
            found.end = end > found.end ? end : found.end;
        }
    }
    lock();
    if (found.start <= (uintptr_t)visit && (uintptr_t)visit < found.end) {
        own_start = found.start;
        own_end = found.end;
    }
    if (!loader_end && found.bias && found.bias == getauxval(AT_BASE)) {
        loader_start = found.start;
        loader_end = found.end;
    }
    if (info->dlpi_name && strstr(info->dlpi_name, "greenlet.cpython-")) {
        __atomic_store_n(&greenlet_start, found.start, __ATOMIC_RELAXED);
        __atomic_store_n(&greenlet_end, found.end, __ATOMIC_RELEASE);
    }
    note_module(found, info->dlpi_name ? info->dlpi_name : "", changes);
    unlock();
    *(unsigned long long *)result = changes;
    return 0;
}

void refresh_modules(void)
{
    unsigned long long changes = 0;
    dl_iterate_phdr(visit, &changes);
    if (changes)
        __atomic_store_n(&scanned, changes, __ATOMIC_RELAXED);
}

uint64_t locate(uintptr_t address)
{
    unsigned long long current = __atomic_load_n(&scanned, __ATOMIC_RELAXED);
    for (unsigned i = 0; i < module_count; i++) {
        const struct module *module = &trace->modules[i];
        if (module->start <= address && address < module->end && seen[i] >= current)
            return (uint64_t)(i + 1) << ADDRESS_BITS | (address - module->bias);
    }
    return address & ((UINT64_C(1) << ADDRESS_BITS) - 1);
}

bool is_own_code(uintptr_t address)
{
    return own_start <= address && address < own_end;
}

bool is_in_loader(uintptr_t address)
{
    return loader_start <= address && address < loader_end;
}

bool is_in_greenlet(uintptr_t address)
{
    return address < __atomic_load_n(&greenlet_end, __ATOMIC_ACQUIRE) &&
           address >= __atomic_load_n(&greenlet_start, __ATOMIC_RELAXED);
}
