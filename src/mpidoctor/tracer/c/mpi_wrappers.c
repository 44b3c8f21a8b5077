/* Stands in front of MPI_NAME and PMPI_NAME, since Fortran bindings call either. Each passes on to
 * the next definition of its own name, so that other tools keep their place. */
#include "calls.h"

/* Elsewhere a count takes two words, or the loader knows no versions. */
#if defined(__LP64__) && defined(__GLIBC__)

/* For a caller that took our symbol for a sign of MPI. */
enum { NO_MPI = 16 };

typedef int any_function(word, word, word, word, word, word, word, word, word, word, word, word);

static NOINLINE int traced_call(struct wrapper *wrapper, const word *a, const void *caller)
{
    struct next next = {__atomic_load_n(&wrapper->next.function, __ATOMIC_ACQUIRE), false};
    if (LIKELY(next.function))
        next.is_known = wrapper->next.is_known;
    else if (!(next = find_next(wrapper, caller)).function)
        return NO_MPI;
    struct visit visit;
    visit.wrapper = wrapper;
    visit.arguments = a;
    visit.caller = caller;
    bool is_recorded = next.is_known && begin_call(&visit);
    int error = ((any_function *)next.function)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7],
                                                a[8], a[9], a[10], a[11]);
    if (is_recorded)
        end_call(&visit, error);
    return error;
}

/* What follows only copies its arguments, and would take a quarter of the time of the build. */
#ifndef __clang__
#pragma GCC optimize("O0")
#endif

#define PARAMETERS_0 void
#define PARAMETERS_1 word a1
#define PARAMETERS_2 PARAMETERS_1, word a2
#define PARAMETERS_3 PARAMETERS_2, word a3
#define PARAMETERS_4 PARAMETERS_3, word a4
#define PARAMETERS_5 PARAMETERS_4, word a5
#define PARAMETERS_6 PARAMETERS_5, word a6
#define PARAMETERS_7 PARAMETERS_6, word a7
#define PARAMETERS_8 PARAMETERS_7, word a8
#define PARAMETERS_9 PARAMETERS_8, word a9
#define PARAMETERS_10 PARAMETERS_9, word a10
#define PARAMETERS_11 PARAMETERS_10, word a11
#define PARAMETERS_12 PARAMETERS_11, word a12
#define ARGUMENTS_0 0
#define ARGUMENTS_1 a1
#define ARGUMENTS_2 ARGUMENTS_1, a2
#define ARGUMENTS_3 ARGUMENTS_2, a3
#define ARGUMENTS_4 ARGUMENTS_3, a4
#define ARGUMENTS_5 ARGUMENTS_4, a5
#define ARGUMENTS_6 ARGUMENTS_5, a6
#define ARGUMENTS_7 ARGUMENTS_6, a7
#define ARGUMENTS_8 ARGUMENTS_7, a8
#define ARGUMENTS_9 ARGUMENTS_8, a9
#define ARGUMENTS_10 ARGUMENTS_9, a10
#define ARGUMENTS_11 ARGUMENTS_10, a11
#define ARGUMENTS_12 ARGUMENTS_11, a12

/* The single @ hides the symbol from dlsym: see calls.map. */
#define WRAP(symbol, function, arguments)                                  \
    EXPORT int traced_##symbol(PARAMETERS_##arguments)                     \
    {                                                                      \
        static struct wrapper wrapper = {#symbol, function, {NULL, false}}; \
        const word words[MOST_ARGUMENTS] = {ARGUMENTS_##arguments};        \
        return traced_call(&wrapper, words, CALLER);                       \
    }                                                                      \
    __asm__(".symver traced_" #symbol ", " #symbol "@MPIDOCTOR_CALLS");

#define FUNCTION(name, arguments, role, letters) \
    WRAP(MPI_##name, F_##name, arguments) WRAP(PMPI_##name, F_##name, arguments)
#define LARGE_TOO(name, arguments, role, letters) \
    FUNCTION(name, arguments, role, letters)      \
    WRAP(MPI_##name##_c, F_##name, arguments) WRAP(PMPI_##name##_c, F_##name, arguments)
#include "mpi_functions.h"

#endif
