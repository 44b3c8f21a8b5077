/* mlx5's DEVX objects, which UCX makes by commands to the firmware in place of verbs. */
#include "verbs.h"

/* The opcodes of rdma-core's providers/mlx5/mlx5_ifc.h. */
static const struct {
    uint32_t opcode;
    enum object object;
} creations[] = {
    {0x200, KEY}, /* CREATE_MKEY */
    {0x400, CQ},  /* CREATE_CQ */
    {0x500, QP},  /* CREATE_QP */
    {0x700, SRQ}, /* CREATE_SRQ */
    {0x705, SRQ}, /* CREATE_XRC_SRQ */
    {0x710, QP},  /* CREATE_DCT */
    {0x717, SRQ}, /* CREATE_XRQ, for tag matching */
    {0x90c, SRQ}, /* CREATE_RMP */
};

/* A command starts with its opcode. An answer starts with a status, and has a syndrome at 4. */
static uint32_t field(const uint8_t *message, size_t length, size_t at, size_t bytes)
{
    uint32_t value = 0;
    for (size_t i = 0; message && at + bytes <= length && i < bytes; i++)
        value = value << 8 | message[at + i];
    return value;
}

static void command_failed(const struct verb *verb, uint32_t opcode, const void *out, size_t length)
{
    /* With another errno, the answer may not have been written. */
    if (verb->error == EREMOTEIO)
        FAILED(verb->name, verb->error, "opcode status syndrome", opcode, field(out, length, 0, 1),
               field(out, length, 4, 4));
    else
        FAILED(verb->name, verb->error, "opcode", opcode);
}

EXPORT void *mlx5dv_devx_obj_create(void *context, const void *in, size_t in_length, void *out,
                                    size_t out_length)
{
    REAL_VERB(mlx5dv_devx_obj_create, NULL, NULL);
    uint32_t opcode = field(in, in_length, 0, 2);
    void *object = real(context, in, in_length, out, out_length);
    if (gave_null(&verb, object))
        command_failed(&verb, opcode, out, out_length);
    for (size_t i = 0; i < sizeof creations / sizeof *creations; i++)
        if (creations[i].opcode == opcode)
            hold_object(&verb, object, creations[i].object);
    return object;
}

EXPORT int mlx5dv_devx_obj_modify(void *object, const void *in, size_t in_length, void *out,
                                  size_t out_length)
{
    REAL_VERB(mlx5dv_devx_obj_modify, NULL, EOPNOTSUPP);
    uint32_t opcode = field(in, in_length, 0, 2);
    int status = real(object, in, in_length, out, out_length);
    if (gave_error(&verb, status))
        command_failed(&verb, opcode, out, out_length);
    return status;
}

EXPORT void *mlx5dv_create_mkey(void *request)
{
    REAL_VERB(mlx5dv_create_mkey, NULL, NULL);
    void *key = real(request);
    if (gave_null(&verb, key))
        FAILED(verb.name, verb.error, "", 0);
    hold_object(&verb, key, KEY);
    return key;
}

RELEASING_VERB(mlx5dv_devx_obj_destroy, NULL)
RELEASING_VERB(mlx5dv_destroy_mkey, NULL)
