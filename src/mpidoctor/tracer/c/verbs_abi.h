/* The leading fields of the rdma-core structures that we read. They are part of its stable ABI. */
#ifndef VERBS_ABI_H
#define VERBS_ABI_H

#include <stddef.h>
#include <stdint.h>

enum { ACCESS_ON_DEMAND = 1 << 6, REREG_TRANSLATION = 1 << 0, MR_HAS_ADDRESS = 1 << 1 };
enum { MASK_STATE = 1 << 0, MASK_QKEY = 1 << 6 };

struct mr_request {
    size_t length;
    int access;
    uint64_t mask, iova;
    void *address;
};

struct umem_request {
    void *address;
    size_t size;
    uint32_t access;
};

struct qp_request {
    void *context, *send_cq, *recv_cq, *srq;
    uint32_t max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline_data, qp_type;
};

struct qp_change {
    uint32_t qp_state, cur_qp_state, path_mtu, path_mig_state, qkey;
};

struct srq_request {
    void *context;
    uint32_t max_wr, max_sge;
};

struct cq_request {
    uint32_t cqe;
};

/* In words from a struct ibv_context. The extended operations lie before it. */
enum { ABI_COMPAT_AT = 40, EXTENDED_SIZE_AT = -1, CONTEXT_WORDS = 41 };
enum { CREATE_SRQ_EX_AT = -5, CREATE_QP_EX_AT = -7, CREATE_CQ_EX_AT = -15 };

#endif
