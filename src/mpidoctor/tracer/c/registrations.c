/* The calls that pin memory. */
#include "stale.h"
#include "verbs.h"
#include "verbs_abi.h"

/* `address` is NULL for memory that has none in this process. */
static void *registered(struct verb *verb, void *handle, void *address, size_t length,
                        unsigned access)
{
    if (gave_null(verb, handle))
        FAILED(verb->name, verb->error, "length access", length, access);
    /* On-demand paging pins nothing, and may cover the whole address space. */
    if (!(access & ACCESS_ON_DEMAND))
        hold_registration(verb, handle, length);
    /* Nor does it go stale, since the kernel keeps it up to date. */
    if (handle && verb->outermost)
        add_registered(access & ACCESS_ON_DEMAND || !address ? NULL : handle, address, length);
    return handle;
}

EXPORT void *ibv_reg_mr(void *pd, void *address, size_t length, unsigned access)
{
    REAL_VERB(ibv_reg_mr, VERBS_1_1, NULL);
    return registered(&verb, real(pd, address, length, access), address, length, access);
}

EXPORT void *ibv_reg_mr_iova(void *pd, void *address, size_t length, uint64_t iova, unsigned access)
{
    REAL_VERB(ibv_reg_mr_iova, NULL, NULL);
    return registered(&verb, real(pd, address, length, iova, access), address, length, access);
}

EXPORT void *ibv_reg_mr_iova2(void *pd, void *address, size_t length, uint64_t iova,
                              unsigned access)
{
    REAL_VERB(ibv_reg_mr_iova2, NULL, NULL);
    return registered(&verb, real(pd, address, length, iova, access), address, length, access);
}

EXPORT void *ibv_reg_mr_ex(void *pd, struct mr_request *request)
{
    REAL_VERB(ibv_reg_mr_ex, NULL, NULL);
    void *address = request->mask & MR_HAS_ADDRESS ? request->address : NULL;
    unsigned access = (unsigned)request->access;
    return registered(&verb, real(pd, request), address, request->length, access);
}

EXPORT void *ibv_reg_dmabuf_mr(void *pd, uint64_t offset, size_t length, uint64_t iova, int file,
                               unsigned access)
{
    REAL_VERB(ibv_reg_dmabuf_mr, NULL, NULL);
    return registered(&verb, real(pd, offset, length, iova, file, access), NULL, length, access);
}

EXPORT void *mlx5dv_devx_umem_reg(void *context, void *address, size_t length, uint32_t access)
{
    REAL_VERB(mlx5dv_devx_umem_reg, NULL, NULL);
    return registered(&verb, real(context, address, length, access), address, length, access);
}

EXPORT void *mlx5dv_devx_umem_reg_ex(void *context, struct umem_request *request)
{
    REAL_VERB(mlx5dv_devx_umem_reg_ex, NULL, NULL);
    return registered(&verb, real(context, request), request->address, request->size,
                      request->access);
}

EXPORT int ibv_rereg_mr(void *handle, int flags, void *pd, void *address, size_t length,
                        unsigned access)
{
    REAL_VERB(ibv_rereg_mr, VERBS_1_1, -1);
    int status = real(handle, flags, pd, address, length, access);
    /* Its negative results name a stage, not an errno. */
    if (gave_error(&verb, status ? -1 : 0))
        FAILED(verb.name, verb.error, "length access", length, access);
    drop_registered(handle);
    if (!status && flags & REREG_TRANSLATION) {
        resize_registration(handle, length);
        add_registered(NULL, address, length);
    }
    return status;
}

EXPORT int ibv_dereg_mr(void *handle)
{
    REAL_VERB(ibv_dereg_mr, VERBS_1_1, EOPNOTSUPP);
    drop_registered(handle);
    return release_handle(&verb, real, handle);
}

EXPORT int mlx5dv_devx_umem_dereg(void *handle)
{
    REAL_VERB(mlx5dv_devx_umem_dereg, NULL, EOPNOTSUPP);
    drop_registered(handle);
    return release_handle(&verb, real, handle);
}
