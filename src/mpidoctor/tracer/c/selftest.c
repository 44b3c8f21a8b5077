/* Do calls of mmap and munmap reach us?
 *
 * Memory hooks divert them by rewriting every module's jump table, ours too, or a function's first
 * instructions. We call both once at the start, and later only look for such changes: a call from
 * inside malloc could enter a hook whose lock this thread holds. */
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#include "tracer.h"

enum { WATCHED = 2, CODE_BYTES = 16 };

static struct {
    void *const *slot, *target;
    char code[CODE_BYTES];
} watched[WATCHED];
static int watched_count;

static uintptr_t dynamic_value(ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = _DYNAMIC; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* Some loaders relocate these entries in place and some do not. */
static const void *dynamic_table(ElfW(Sxword) tag, uintptr_t base)
{
    uintptr_t address = dynamic_value(tag);
    return (const void *)(address < base ? base + address : address);
}

static void watch_jump_slots(uintptr_t base)
{
    const ElfW(Rela) *jumps = dynamic_table(DT_JMPREL, base);
    const ElfW(Sym) *symbols = dynamic_table(DT_SYMTAB, base);
    const char *names = dynamic_table(DT_STRTAB, base);
    size_t count = dynamic_value(DT_PLTRELSZ) / sizeof *jumps;
    for (size_t i = 0; i < count && watched_count < WATCHED; i++) {
        const char *name = names + symbols[ELF64_R_SYM(jumps[i].r_info)].st_name;
        if (strcmp(name, "mmap") == 0 || strcmp(name, "munmap") == 0) {
            void *const *slot = (void *const *)(base + jumps[i].r_offset);
            watched[watched_count].slot = slot;
            watched[watched_count].target = *slot;
            memcpy(watched[watched_count++].code, *slot, CODE_BYTES);
        }
    }
}

void test_mmap(void)
{
    Dl_info self;
    unsigned calls = mapping_calls;
    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED || munmap(page, 1) || !dladdr(watched, &self))
        return;
    lock();
    watch_jump_slots((uintptr_t)self.dli_fbase);
    if (*(volatile unsigned *)&mapping_calls - calls < 2)
        trace->mmap_test = MMAP_HIDDEN;
    else if (watched_count == WATCHED)
        trace->mmap_test = MMAP_SEEN;
    unlock();
}

void recheck_mmap(void)
{
    for (int i = 0; i < watched_count; i++)
        if (*watched[i].slot != watched[i].target ||
            memcmp(watched[i].code, watched[i].target, CODE_BYTES))
            trace->mmap_test = MMAP_HIDDEN;
}
