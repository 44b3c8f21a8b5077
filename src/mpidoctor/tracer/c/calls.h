/* What the parts that record MPI calls share. They know the two ABIs without their headers: every
 * argument is an integer or a pointer, and is passed on as a word. */
#ifndef CALLS_H
#define CALLS_H

#include "stale.h"

#pragma GCC visibility push(hidden)

typedef uintptr_t word;
enum { MOST_ARGUMENTS = 12, BUFFERS = 2 };

enum role { MESSAGE, POLL, TOGETHER, WAIT, TEST, START, CANCEL, DISCARD, MAKE, FREE, ASK };
enum handle_type { COMMUNICATOR, DATATYPE, WINDOW, REQUEST };

enum function {
#define FUNCTION(name, arguments, role, letters) F_##name,
#define LARGE_TOO FUNCTION
#include "mpi_functions.h"
#undef FUNCTION
#undef LARGE_TOO
    FUNCTIONS
};

/* The definition that a call would have reached without us. */
struct next {
    void *function;
    /* It leads to the library that `mpi` describes. */
    bool is_known;
};

struct wrapper {
    const char *symbol;
    enum function function;
    /* Set when it is the same for every caller. */
    struct next next;
};

/* One call, from its start to its return. */
struct visit {
    const struct wrapper *wrapper;
    const word *arguments;
    const void *caller;
    enum role role;
    /* By letter: the place of that argument plus one. */
    const uint8_t *places;
    struct site site;
    /* 0 for a call that is not among the recent ones. */
    uint64_t serial;
    /* The send or the collective, and the receive. */
    struct operation operations[2];
    struct transfer transfers[BUFFERS];
    /* The requests as they were before the call. */
    word *handles;
    int handle_count;
    word few_handles[64];
};

static inline bool has(const struct visit *visit, char letter)
{
    return visit->places[(int)letter];
}

static inline word argument(const struct visit *visit, char letter)
{
    return visit->arguments[visit->places[(int)letter] - 1];
}

/* mpi_lookup.c, without the lock */
extern struct mpi {
    /* Open MPI's handles are pointers, and MPICH's are ints. */
    bool has_pointers;
    int any_source, no_process;
    word world, self, no_communicator, no_request;
    int (*initialized)(int *), (*finalized)(int *), (*query_thread)(int *);
    int (*comm_rank)(word, int *), (*comm_size)(word, int *), (*comm_group)(word, word *);
    int (*translate_ranks)(word, int, const int *, word, int *), (*group_free)(word *);
    int (*type_size)(word, int *);
    word (*comm_f2c)(int), (*request_f2c)(int);
} mpi;
struct next find_next(struct wrapper *wrapper, const void *caller);
bool is_defined(const char *symbol, const void *caller);

/* mpi_weak.c, without the lock: in the module that holds this address. */
void clear_weak_references(const void *address);

static inline word as_handle(word value)
{
    return mpi.has_pointers ? value : (uint32_t)value;
}

static inline word handle_at(word array, int index)
{
    return mpi.has_pointers ? ((const word *)array)[index] : ((const uint32_t *)array)[index];
}

/* mpi_table.c: start_calls between enter and leave, the others under the lock */
extern struct calls *calls;
bool start_calls(void);
const uint8_t *places_of(enum function function);
enum role role_of(enum function function);
struct call *add_call(struct visit *visit);
/* NULL once later calls have taken its place. */
struct call *call_of(uint64_t serial);
void count_message(const struct operation *operation);

/* mpi_calls.c. When begin_call gives true, end_call must follow. */
bool begin_call(struct visit *visit);
void end_call(struct visit *visit, int error);

/* mpi_communicators.c, under the lock. Those that ask MPI let go of it meanwhile. */
void add_first_communicators(void);
void begin_messages(struct visit *visit);
void begin_collective(struct visit *visit);
void end_collective(const struct visit *visit, int error);
void forget_communicator(word handle);

/* mpi_requests.c, under the lock, but for the first two */
bool copy_requests(struct visit *visit);
void release_requests(struct visit *visit);
void add_request(const struct visit *visit);
void await_requests(const struct visit *visit, struct call *call);
void settle_requests(const struct visit *visit, int error);

/* mpi_buffers.c, under the lock. The second lets go of it to ask MPI, after a call that worked. */
void begin_buffers(struct visit *visit);
void end_buffers(struct visit *visit);
void end_request_buffer(word request, bool is_complete);
void forget_type(word handle);

/* mpi_sites.c: the first takes the lock and returns with it held, the others are under it. */
struct site lock_with_site(enum function function, const void *caller, bool wants_stack);
void hold_handle(enum handle_type type, word handle, struct site site);
void drop_handle(enum handle_type type, word handle);

/* threads.c, under the lock */
void copy_thread_starts(void);

#pragma GCC visibility pop

#endif
