/* Devices, protection domains and queues. */
#include "verbs.h"
#include "verbs_abi.h"

static void *made_qp(struct verb *verb, void *qp, const struct qp_request *request)
{
    if (gave_null(verb, qp))
        FAILED(verb->name, verb->error, "qp_type max_send_wr max_recv_wr max_inline_data",
               request->qp_type, request->max_send_wr, request->max_recv_wr,
               request->max_inline_data);
    hold_object(verb, qp, QP);
    return qp;
}

static void *made_cq(struct verb *verb, void *cq, uint32_t entries)
{
    if (gave_null(verb, cq))
        FAILED(verb->name, verb->error, "cqe", entries);
    hold_object(verb, cq, CQ);
    return cq;
}

static void *made_srq(struct verb *verb, void *srq, const struct srq_request *request)
{
    if (gave_null(verb, srq))
        FAILED(verb->name, verb->error, "max_wr max_sge", request->max_wr, request->max_sge);
    hold_object(verb, srq, SRQ);
    return srq;
}

/* ibv_create_qp_ex and its kin are inline calls through the device's context, so we put ours
 * there. Each driver's function is kept by the context's address. */
enum { CONTEXTS = 256 };
typedef void *create_function(void *context, void *request);
static struct driver {
    void *context;
    create_function *create[QUEUES];
} drivers[CONTEXTS];

static struct driver *driver_of(void *context)
{
    for (int i = 0; i < CONTEXTS; i++) {
        void *known = __atomic_load_n(&drivers[i].context, __ATOMIC_RELAXED);
        if (!known || known == context)
            return &drivers[i];
    }
    return NULL;
}

static void *create_qp_ex(void *context, void *request)
{
    struct verb verb = begin_verb("ibv_create_qp_ex", CALLER);
    return made_qp(&verb, driver_of(context)->create[QP](context, request), request);
}

static void *create_cq_ex(void *context, void *request)
{
    struct verb verb = begin_verb("ibv_create_cq_ex", CALLER);
    uint32_t entries = ((struct cq_request *)request)->cqe;
    return made_cq(&verb, driver_of(context)->create[CQ](context, request), entries);
}

static void *create_srq_ex(void *context, void *request)
{
    struct verb verb = begin_verb("ibv_create_srq_ex", CALLER);
    return made_srq(&verb, driver_of(context)->create[SRQ](context, request), request);
}

static void wrap_extended_calls(void *context, const void *caller)
{
    static const int places[QUEUES] = {CREATE_QP_EX_AT, CREATE_CQ_EX_AT, CREATE_SRQ_EX_AT};
    static create_function *const ours[QUEUES] = {create_qp_ex, create_cq_ex, create_srq_ex};
    const uintptr_t *words = context;
    /* This function marks an rdma-core. Older vendor libraries may have another layout. */
    if (words[ABI_COMPAT_AT] != UINTPTR_MAX || !find_function("ibv_reg_mr_iova", NULL, caller) ||
        !enter())
        return;
    lock();
    struct driver *driver = driver_of(context);
    for (int object = 0; driver && object < QUEUES; object++) {
        create_function **slot = (create_function **)context + places[object];
        size_t size_needed = (size_t)(CONTEXT_WORDS - places[object]) * sizeof *words;
        if (words[EXTENDED_SIZE_AT] >= size_needed && *slot && *slot != ours[object]) {
            __atomic_store_n(&driver->context, context, __ATOMIC_RELAXED);
            driver->create[object] = *slot;
            *slot = ours[object];
        }
    }
    publish();
    unlock();
    leave();
}

static void *opened(struct verb *verb, void *context)
{
    if (gave_null(verb, context))
        FAILED(verb->name, verb->error, "", 0);
    if (context)
        wrap_extended_calls(context, verb->caller);
    return context;
}

EXPORT void *ibv_open_device(void *device)
{
    REAL_VERB(ibv_open_device, VERBS_1_1, NULL);
    return opened(&verb, real(device));
}

EXPORT void *mlx5dv_open_device(void *device, void *options)
{
    REAL_VERB(mlx5dv_open_device, NULL, NULL);
    return opened(&verb, real(device, options));
}

EXPORT void *ibv_alloc_pd(void *context)
{
    REAL_VERB(ibv_alloc_pd, VERBS_1_1, NULL);
    void *pd = real(context);
    if (gave_null(&verb, pd))
        FAILED(verb.name, verb.error, "", 0);
    return pd;
}

EXPORT void *ibv_create_qp(void *pd, struct qp_request *request)
{
    REAL_VERB(ibv_create_qp, VERBS_1_1, NULL);
    return made_qp(&verb, real(pd, request), request);
}

EXPORT void *mlx5dv_create_qp(void *context, struct qp_request *request, void *options)
{
    REAL_VERB(mlx5dv_create_qp, NULL, NULL);
    return made_qp(&verb, real(context, request, options), request);
}

EXPORT int ibv_modify_qp(void *qp, struct qp_change *change, unsigned mask)
{
    REAL_VERB(ibv_modify_qp, VERBS_1_1, EOPNOTSUPP);
    int status = real(qp, change, mask);
    if (gave_error(&verb, status)) {
        /* A field outside the mask may hold anything. */
        if (mask & MASK_STATE)
            FAILED(verb.name, verb.error, mask & MASK_QKEY ? "mask qp_state qkey" : "mask qp_state",
                   mask, change->qp_state, change->qkey);
        else
            FAILED(verb.name, verb.error, mask & MASK_QKEY ? "mask qkey" : "mask", mask,
                   change->qkey);
    }
    return status;
}

EXPORT void *ibv_create_cq(void *context, int entries, void *cq_context, void *channel, int vector)
{
    REAL_VERB(ibv_create_cq, VERBS_1_1, NULL);
    return made_cq(&verb, real(context, entries, cq_context, channel, vector), (uint32_t)entries);
}

EXPORT void *mlx5dv_create_cq(void *context, struct cq_request *request, void *options)
{
    REAL_VERB(mlx5dv_create_cq, NULL, NULL);
    return made_cq(&verb, real(context, request, options), request->cqe);
}

EXPORT void *ibv_create_srq(void *pd, struct srq_request *request)
{
    REAL_VERB(ibv_create_srq, VERBS_1_1, NULL);
    return made_srq(&verb, real(pd, request), request);
}

RELEASING_VERB(ibv_destroy_qp, VERBS_1_1)
RELEASING_VERB(ibv_destroy_cq, VERBS_1_1)
RELEASING_VERB(ibv_destroy_srq, VERBS_1_1)
