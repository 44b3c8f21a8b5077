/* With -DDRIVER, a stand-in for libibverbs and libmlx5. Without, a provider that uses it.
 * Both take their structures from rdma-core's headers, which the tracer does without. */
#include <assert.h>
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>
#include <stdlib.h>

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

#ifdef DRIVER
static void *made(size_t size, int error)
{
    return error ? (errno = error, NULL) : calloc(1, size);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *wish)
{
    return made(sizeof(struct ibv_qp), wish->cap.max_send_wr > 1000 ? EINVAL : 0);
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *wish)
{
    return (struct ibv_cq_ex *)ibv_create_cq(context, wish->cqe, NULL, NULL, 0);
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *wish)
{
    return made(sizeof(struct ibv_srq), ENOSPC);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    static struct verbs_context whole = {.create_qp_ex = create_qp_ex, .create_cq_ex = create_cq_ex,
                                         .create_srq_ex = create_srq_ex, .sz = sizeof whole};
    whole.context.abi_compat = __VERBS_ABI_IS_EXTENDED;
    return device ? &whole.context : made(0, EACCES);
}

/* Fails without setting errno. */
struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    return NULL;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *at, size_t length, uint64_t iova,
                                unsigned access)
{
    return made(sizeof(struct ibv_mr), length == 777 ? EFAULT : 0);
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *at, size_t length, uint64_t iova, int access)
{
    return ibv_reg_mr_iova2(pd, at, length, iova, access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *at, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, at, length, 0, access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                 int file, int access)
{
    return made(sizeof(struct ibv_mr), 0);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    return mr->handle ? EBUSY : (free(mr), 0);
}

struct mlx5dv_devx_umem *mlx5dv_devx_umem_reg(struct ibv_context *context, void *at, size_t size,
                                              uint32_t access)
{
    return made(sizeof(struct mlx5dv_devx_umem), 0);
}

int mlx5dv_devx_umem_dereg(struct mlx5dv_devx_umem *umem)
{
    return free(umem), 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *mine,
                             struct ibv_comp_channel *channel, int vector)
{
    return made(sizeof(struct ibv_cq_ex), entries > 1000 ? EINVAL : 0);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *wish)
{
    return made(sizeof(struct ibv_srq), 0);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *wish)
{
    return made(sizeof(struct ibv_qp), 0);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *change, int mask)
{
    return change->qkey >> 31 ? EPERM : 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    return free(qp), 0;
}
#else
static void registrations(struct ibv_context *context)
{
    for (int i = 0; i < 3000; i++) {
        struct ibv_mr *mr = ibv_reg_mr(NULL, NULL, 1001, 0);
        if (i % 3)
            ibv_dereg_mr(mr);
    }
    ibv_reg_mr_iova(NULL, NULL, 2002, 0, 0);
    ibv_reg_mr_iova2(NULL, NULL, SIZE_MAX, 0, IBV_ACCESS_ON_DEMAND);
    ibv_reg_dmabuf_mr(NULL, 0, 3003, 0, -1, 0);
    mlx5dv_devx_umem_reg(context, NULL, 4004, 0);
    mlx5dv_devx_umem_dereg(mlx5dv_devx_umem_reg(context, NULL, 5005, 0));
    struct ibv_mr *busy = ibv_reg_mr_iova2(NULL, NULL, 6006, 0, 0);
    busy->handle = 1;
    assert(ibv_dereg_mr(busy) == EBUSY);
    assert(!ibv_reg_mr(NULL, NULL, 777, IBV_ACCESS_LOCAL_WRITE) && errno == EFAULT);
}

static void queues(struct ibv_context *context)
{
    struct ibv_qp_init_attr_ex wish = {.qp_type = IBV_QPT_UD, .cap = {10, 20, 1, 1, 64}};
    struct ibv_qp_attr change = {.qp_state = IBV_QPS_INIT, .qkey = 0x80000001};
    struct ibv_srq_init_attr_ex shared = {.attr = {30, 2}};
    for (int i = 0; i < 5; i++)
        ibv_destroy_qp(ibv_create_qp(NULL, (struct ibv_qp_init_attr *)&wish));
    ibv_create_qp(NULL, (struct ibv_qp_init_attr *)&wish);
    struct ibv_qp *qp = ibv_create_qp_ex(context, &wish);
    assert(ibv_modify_qp(qp, &change, IBV_QP_STATE | IBV_QP_QKEY) == EPERM);
    wish.cap.max_send_wr = 5000;
    assert(!ibv_create_qp_ex(context, &wish) && errno == EINVAL);
    assert(ibv_create_cq_ex(context, &(struct ibv_cq_init_attr_ex){.cqe = 10}));
    assert(!ibv_create_cq(context, 9000, NULL, NULL, 0) && errno == EINVAL);
    assert(ibv_create_srq(NULL, (struct ibv_srq_init_attr *)&shared));
    assert(!ibv_create_srq_ex(context, &shared) && errno == ENOSPC);
}

void run(void)
{
    assert(!ibv_open_device(NULL) && errno == EACCES);
    struct ibv_context *context = ibv_open_device(&(struct ibv_device){0});
    errno = ENOMEM;
    assert(!ibv_alloc_pd(context) && errno == ENOMEM);
    registrations(context);
    queues(context);
}
#endif
