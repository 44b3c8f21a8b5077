/* A program may test a weak reference to learn whether it has MPI, or MPI this function. Where the
 * loader found only our wrapper, we put back the null that it would have written. */
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "calls.h"

enum { MOST_AT_START = 64 };

/* From the linker: the ends of our own code. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _etext[] __attribute__((visibility("hidden")));

struct image {
    const ElfW(Rela) *relocations;
    const ElfW(Sym) *symbols;
    const char *names;
    /* The first have no symbol. */
    size_t first, count;
    uintptr_t bias, start, end, writable;
    /* The pages that the loader has made read-only. */
    uintptr_t sealed_start, sealed_end;
};

static void read_dynamic(const ElfW(Dyn) *entry, uintptr_t bias, struct image *image)
{
    for (; entry->d_tag != DT_NULL; entry++) {
        /* Some loaders relocate these entries in place and some do not. */
        uintptr_t address = entry->d_un.d_ptr;
        const void *table = (const void *)(address < bias ? bias + address : address);
        switch (entry->d_tag) {
        case DT_RELA: image->relocations = table; break;
        case DT_SYMTAB: image->symbols = table; break;
        case DT_STRTAB: image->names = table; break;
        case DT_RELACOUNT: image->first = entry->d_un.d_val; break;
        case DT_RELASZ: image->count = entry->d_un.d_val / sizeof(ElfW(Rela)); break;
        }
    }
}

static struct image image_of(const struct dl_phdr_info *info)
{
    struct image image = {.bias = info->dlpi_addr, .start = UINTPTR_MAX, .writable = UINTPTR_MAX};
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        uintptr_t start = image.bias + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_DYNAMIC) {
            read_dynamic((const ElfW(Dyn) *)start, image.bias, &image);
        } else if (segment->p_type == PT_GNU_RELRO) {
            image.sealed_start = start & -(uintptr_t)getpagesize();
            image.sealed_end = end & -(uintptr_t)getpagesize();
        } else if (segment->p_type == PT_LOAD) {
            image.start = start < image.start ? start : image.start;
            image.end = end;
            if (segment->p_flags & PF_W && start < image.writable)
                image.writable = start;
        }
    }
    return image;
}

/* Moves on to the next weak reference that is bound to a wrapper. NULL after the last. */
static uintptr_t *next_reference(struct image *image, const char **name)
{
    while (image->relocations && image->first < image->count) {
        const ElfW(Rela) *relocation = &image->relocations[image->first++];
        const ElfW(Sym) *symbol = &image->symbols[ELF64_R_SYM((uint64_t)relocation->r_info)];
        uintptr_t *slot = (uintptr_t *)(image->bias + relocation->r_offset);
        if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_BIND(symbol->st_info) != STB_WEAK)
            continue;
        *name = image->names + symbol->st_name;
        if (!strncmp(*name + (**name == 'P'), "MPI_", 4) && (uintptr_t)slot >= image->writable &&
            (uintptr_t)__ehdr_start <= *slot && *slot < (uintptr_t)_etext)
            return slot;
    }
    return NULL;
}

static void clear(uintptr_t *slot, const struct image *image)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    uintptr_t page = (uintptr_t)slot & -(uintptr_t)getpagesize();
    pthread_mutex_lock(&mutex);
    if (page < image->sealed_start || page >= image->sealed_end) {
        *slot = 0;
    } else if (mprotect((void *)page, 1, PROT_READ | PROT_WRITE) == 0) {
        *slot = 0;
        mprotect((void *)page, 1, PROT_READ);
    }
    pthread_mutex_unlock(&mutex);
}

/* Given an image that holds only an address, in `start`. */
static int find_image(struct dl_phdr_info *info, size_t size, void *wanted)
{
    struct image *found = wanted, image = image_of(info);
    (void)size;
    if (found->start < image.start || found->start >= image.end)
        return 0;
    *found = image;
    return 1;
}

void clear_weak_references(const void *address)
{
    struct image image = {.start = (uintptr_t)address};
    const char *name;
    dl_iterate_phdr(find_image, &image);
    for (uintptr_t *slot; (slot = next_reference(&image, &name));)
        if (!is_defined(name, slot))
            clear(slot, &image);
}

struct referrers {
    const void *addresses[MOST_AT_START];
    int count;
};

/* Only listed, since dlsym must not be called from here. */
static int list_referrer(struct dl_phdr_info *info, size_t size, void *list)
{
    struct referrers *referrers = list;
    struct image image = image_of(info);
    const char *name;
    const uintptr_t *slot = next_reference(&image, &name);
    (void)size;
    if (slot)
        referrers->addresses[referrers->count++] = slot;
    return referrers->count == MOST_AT_START;
}

/* A module that is loaded later has its turn at its first call. */
__attribute__((constructor)) static void clear_at_start(void)
{
    struct referrers referrers = {.count = 0};
    int error = errno;
    dl_iterate_phdr(list_referrer, &referrers);
    for (int i = 0; i < referrers.count; i++)
        clear_weak_references(referrers.addresses[i]);
    if (referrers.count)
        dlerror();
    errno = error;
}
