/* With -DDRIVER, a stand-in for libmlx5. Without, a program that makes its queues as UCX does. */
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <stdlib.h>
#include <string.h>

enum { MKEY = 0x200, CQ = 0x400, QP = 0x500, INIT2RTR = 0x503, DCT = 0x710, XRQ = 0x717 };
enum { RMP = 0x90c, GENERAL = 0xa00 };

#ifdef DRIVER
static const unsigned char no_resources[8] = {0x0f, 0, 0, 0, 0x00, 0x12, 0x34, 0x56};

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *wish)
{
    return calloc(1, sizeof(struct ibv_qp));
}

struct ibv_context *mlx5dv_open_device(struct ibv_device *device, struct mlx5dv_context_attr *wish)
{
    static struct verbs_context whole = {.create_qp_ex = create_qp_ex, .sz = sizeof whole};
    whole.context.abi_compat = __VERBS_ABI_IS_EXTENDED;
    return &whole.context;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *wish)
{
    return NULL;
}

/* The tracer knows an rdma-core by this function. */
struct ibv_mr *(ibv_reg_mr_iova)(struct ibv_pd *pd, void *at, size_t length, uint64_t iova, int access)
{
    return NULL;
}

struct mlx5dv_devx_obj *mlx5dv_devx_obj_create(struct ibv_context *context, const void *in,
                                               size_t inlen, void *out, size_t outlen)
{
    if (!((const char *)in)[8])
        return malloc(8);
    memcpy(out, no_resources, sizeof no_resources);
    return errno = EREMOTEIO, NULL;
}

int mlx5dv_devx_obj_modify(struct mlx5dv_devx_obj *object, const void *in, size_t inlen, void *out,
                           size_t outlen)
{
    return EINVAL;
}

int mlx5dv_devx_obj_destroy(struct mlx5dv_devx_obj *object)
{
    return free(object), 0;
}

struct mlx5dv_mkey *mlx5dv_create_mkey(struct mlx5dv_mkey_init_attr *wish)
{
    return malloc(sizeof(struct mlx5dv_mkey));
}

int mlx5dv_destroy_mkey(struct mlx5dv_mkey *key)
{
    return free(key), 0;
}
#else
static struct mlx5dv_devx_obj *create(struct ibv_context *context, int opcode, char is_refused)
{
    unsigned char in[16] = {opcode >> 8, opcode & 0xff, [8] = is_refused}, out[16] = {0};
    return mlx5dv_devx_obj_create(context, in, sizeof in, out, sizeof out);
}

int main(int argc, char **argv)
{
    const int opcodes[] = {CQ, CQ, QP, QP, DCT, RMP, XRQ, MKEY, MKEY, GENERAL};
    unsigned char change[16] = {INIT2RTR >> 8, INIT2RTR & 0xff}, out[16];
    assert(argc == 1 || dlopen(argv[1], RTLD_NOW));
    struct ibv_context *context = mlx5dv_open_device(NULL, NULL);
    for (int i = 0; i < 20; i++) {
        assert(!mlx5dv_devx_obj_destroy(create(context, opcodes[i % 10], 0)));
        assert(!mlx5dv_destroy_mkey(mlx5dv_create_mkey(NULL)));
    }
    for (int i = 0; i < 10; i++)
        assert(create(context, opcodes[i], 0));
    assert(mlx5dv_create_mkey(NULL));
    assert(ibv_create_qp_ex(context, &(struct ibv_qp_init_attr_ex){.qp_type = IBV_QPT_UD}));
    assert(!create(context, QP, 1) && errno == EREMOTEIO);
    assert(mlx5dv_devx_obj_modify(NULL, change, sizeof change, out, sizeof out) == EINVAL);
    return 0;
}
#endif
