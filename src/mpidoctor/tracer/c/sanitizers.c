/* Leaves a sanitizer build alone, however it was started: they crash or refuse to run beside us.

   They start before any constructor, so this runs while the loader relocates us, as the resolver
   of an indirect function. Nothing of libc may be called yet. */
#include <link.h>
#include <stddef.h>
#include <sys/syscall.h>

#define WEAK __attribute__((weak, visibility("default")))
extern char __asan_init WEAK, __tsan_init WEAK, __msan_init WEAK, __hwasan_init WEAK,
    __lsan_do_leak_check WEAK;
extern char thread_starter __asm__("pthread_create") WEAK, handler_setter __asm__("sigaction") WEAK;
extern void *__libc_stack_end __attribute__((visibility("default")));

static long system_call(long number, long first, long second, long third, long fourth)
{
#if defined(__x86_64__)
    register long r10 __asm__("r10") = fourth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = first, x1 __asm__("x1") = second,
                     x2 __asm__("x2") = third, x3 __asm__("x3") = fourth;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#else
    return (void)number, (void)first, (void)second, (void)third, (void)fourth, -1;
#endif
}

/* What follows the prefix, or NULL. */
static char *after(char *text, const char *prefix)
{
    while (*prefix && *text == *prefix)
        text++, prefix++;
    return *prefix ? NULL : text;
}

/* Takes our library out of the list, and returns whether it was there. */
static int remove_us(volatile char *list)
{
    for (volatile char *start = list, *end = list; *start; start = end + !!*end) {
        volatile char *name = start;
        for (end = start; *end && *end != ':' && *end != ' '; end++)
            if (*end == '/')
                name = end + 1;
        if (after((char *)name, "tracer-")) {
            start -= !*end && start != list;
            for (end += !!*end; (*start++ = *end++);)
                continue;
            return 1;
        }
    }
    return 0;
}

static void start_again_without_us(void)
{
    enum { CURRENT_FOLDER = -100 };
    static char program[4096];
    long *stack = __libc_stack_end;
    char **arguments = (char **)stack + 1, **environment = arguments + *stack + 1, *list;
    char *volatile *kept = environment;
    int was_there = 0;
    if (system_call(SYS_readlinkat, CURRENT_FOLDER, (long)"/proc/self/exe", (long)program,
                    sizeof program - 1) <= 0)
        return;
    for (char **entry = environment; *entry; entry++) {
        if ((list = after(*entry, "LD_PRELOAD=")))
            was_there |= remove_us(list);
        if (!(list && !*list) && !after(*entry, "MPIDOCTOR_TRACE_DIR="))
            *kept++ = *entry;
    }
    *kept = NULL;
    if (was_there)
        system_call(SYS_execve, (long)program, (long)arguments, (long)environment, 0);
}

static int is_in_the_program(const char *symbol)
{
    long *word = __libc_stack_end;
    const ElfW(Phdr) *headers = NULL;
    size_t count = 0, bias = 0;
    for (word += *word + 2; *word++;) /* Past the arguments and the environment. */
        continue;
    for (; *word != AT_NULL; word += 2) {
        if (*word == AT_PHDR)
            headers = (const ElfW(Phdr) *)word[1];
        else if (*word == AT_PHNUM)
            count = (size_t)word[1];
    }
    for (const ElfW(Phdr) *each = headers; each && each < headers + count; each++) {
        if (each->p_type == PT_PHDR)
            bias = (size_t)headers - each->p_vaddr;
        if (each->p_type == PT_LOAD && (size_t)symbol - bias - each->p_vaddr < each->p_memsz)
            return 1;
    }
    return 0;
}

static void nothing(void) {}

__attribute__((used)) static void (*look_for_sanitizers(void))(void)
{
    /* Linked statically, a sanitizer shows only by the functions of libc that it replaces. */
    if (&__asan_init || &__tsan_init || &__msan_init || &__hwasan_init || &__lsan_do_leak_check ||
        (is_in_the_program(&thread_starter) && is_in_the_program(&handler_setter)))
        start_again_without_us();
    return nothing;
}

void never_sanitized(void) __attribute__((ifunc("look_for_sanitizers")));

/* A call, so that the loader resolves it after the addresses above. */
__attribute__((constructor)) static void use_it(void) { never_sanitized(); }
