"""The parts of infiniband/verbs.h that the trials need, under their C names."""

from ctypes import Structure, c_char, c_int, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

IBV_ACCESS_LOCAL_WRITE = 1
IBV_ACCESS_REMOTE_READ = 4
IBV_QPT_RC = 2
IBV_QPT_UD = 4
IBV_QPS_INIT = 1
IBV_QPS_RTR = 2
IBV_QPS_RTS = 3
IBV_QP_STATE = 1 << 0
IBV_QP_ACCESS_FLAGS = 1 << 3
IBV_QP_PKEY_INDEX = 1 << 4
IBV_QP_PORT = 1 << 5
IBV_QP_QKEY = 1 << 6
IBV_QP_AV = 1 << 7
IBV_QP_PATH_MTU = 1 << 8
IBV_QP_TIMEOUT = 1 << 9
IBV_QP_RETRY_CNT = 1 << 10
IBV_QP_RNR_RETRY = 1 << 11
IBV_QP_RQ_PSN = 1 << 12
IBV_QP_MAX_QP_RD_ATOMIC = 1 << 13
IBV_QP_MIN_RNR_TIMER = 1 << 15
IBV_QP_SQ_PSN = 1 << 16
IBV_QP_MAX_DEST_RD_ATOMIC = 1 << 17
IBV_QP_DEST_QPN = 1 << 20
IBV_QPF_GRH_REQUIRED = 1
IBV_LINK_LAYER_ETHERNET = 2
IBV_WR_SEND = 2
IBV_WR_RDMA_READ = 4
IBV_WC_SUCCESS = 0
IBV_WC_RETRY_EXC_ERR = 12


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class ibv_device_attr(Structure):
    _fields_ = (
        ("fw_ver", c_char * 64),
        *_fields(c_uint64, "node_guid sys_image_guid max_mr_size page_size_cap"),
        *_fields(c_uint32, "vendor_id vendor_part_id hw_ver"),
        *_fields(c_int, "max_qp max_qp_wr"),
        ("device_cap_flags", c_uint32),
        *_fields(c_int, "max_sge max_sge_rd max_cq max_cqe max_mr max_pd max_qp_rd_atom"),
        *_fields(c_int, "max_ee_rd_atom max_res_rd_atom max_qp_init_rd_atom max_ee_init_rd_atom"),
        *_fields(c_int, "atomic_cap max_ee max_rdd max_mw max_raw_ipv6_qp max_raw_ethy_qp"),
        *_fields(c_int, "max_mcast_grp max_mcast_qp_attach max_total_mcast_qp_attach max_ah"),
        *_fields(c_int, "max_fmr max_map_per_fmr max_srq max_srq_wr max_srq_sge"),
        ("max_pkeys", c_uint16),
        *_fields(c_uint8, "local_ca_ack_delay phys_port_cnt"),
    )


class ibv_srq_attr(Structure):
    _fields_ = _fields(c_uint32, "max_wr max_sge srq_limit")


class ibv_srq_init_attr(Structure):
    _fields_ = (("srq_context", c_void_p), ("attr", ibv_srq_attr))


class ibv_qp_cap(Structure):
    _fields_ = _fields(
        c_uint32, "max_send_wr max_recv_wr max_send_sge max_recv_sge max_inline_data"
    )


class ibv_qp_init_attr(Structure):
    _fields_ = (
        *_fields(c_void_p, "qp_context send_cq recv_cq srq"),
        ("cap", ibv_qp_cap),
        *_fields(c_int, "qp_type sq_sig_all"),
    )


class ibv_global_route(Structure):
    _fields_ = (
        ("dgid", c_uint64 * 2),
        ("flow_label", c_uint32),
        *_fields(c_uint8, "sgid_index hop_limit traffic_class"),
    )


class ibv_ah_attr(Structure):
    _fields_ = (
        ("grh", ibv_global_route),
        ("dlid", c_uint16),
        *_fields(c_uint8, "sl src_path_bits static_rate is_global port_num"),
    )


class ibv_qp_attr(Structure):
    _fields_ = (
        *_fields(c_int, "qp_state cur_qp_state path_mtu path_mig_state"),
        *_fields(c_uint32, "qkey rq_psn sq_psn dest_qp_num qp_access_flags"),
        ("cap", ibv_qp_cap),
        *_fields(ibv_ah_attr, "ah_attr alt_ah_attr"),
        *_fields(c_uint16, "pkey_index alt_pkey_index"),
        *_fields(c_uint8, "en_sqd_async_notify sq_draining max_rd_atomic max_dest_rd_atomic"),
        *_fields(c_uint8, "min_rnr_timer port_num timeout retry_cnt rnr_retry alt_port_num"),
        ("alt_timeout", c_uint8),
        ("rate_limit", c_uint32),
    )


class ibv_port_attr(Structure):
    _fields_ = (
        *_fields(c_int, "state max_mtu active_mtu gid_tbl_len"),
        *_fields(c_uint32, "port_cap_flags max_msg_sz bad_pkey_cntr qkey_viol_cntr"),
        *_fields(c_uint16, "pkey_tbl_len lid sm_lid"),
        *_fields(c_uint8, "lmc max_vl_num sm_sl subnet_timeout init_type_reply active_width"),
        *_fields(c_uint8, "active_speed phys_state link_layer flags"),
        ("port_cap_flags2", c_uint16),
    )


class ibv_mr(Structure):
    _fields_ = (
        *_fields(c_void_p, "context pd addr length"),
        *_fields(c_uint32, "handle lkey rkey"),
    )


class ibv_sge(Structure):
    _fields_ = (("addr", c_uint64), *_fields(c_uint32, "length lkey"))


class ibv_recv_wr(Structure):
    _fields_ = (("wr_id", c_uint64), *_fields(c_void_p, "next sg_list"), ("num_sge", c_int))


class ibv_send_wr(Structure):
    # `wr` is a union that starts with the remote address, and then the key.
    _fields_ = (
        ("wr_id", c_uint64),
        *_fields(c_void_p, "next sg_list"),
        *_fields(c_int, "num_sge opcode send_flags imm_data"),
        ("wr", c_uint32 * 8),
        ("qp_type", c_uint32),
        ("bind_mw", c_uint64 * 6),
    )


class ibv_wc(Structure):
    _fields_ = (
        ("wr_id", c_uint64),
        *_fields(c_int, "status opcode"),
        *_fields(c_uint32, "vendor_err byte_len imm_data qp_num src_qp wc_flags"),
        *_fields(c_uint16, "pkey_index slid"),
        *_fields(c_uint8, "sl dlid_path_bits"),
    )


class ibv_context_ops(Structure):
    # Posting and polling are inline functions of the header, which call through this table.
    _fields_ = _fields(
        c_void_p,
        """_compat_query_device _compat_query_port _compat_alloc_pd _compat_dealloc_pd
        _compat_reg_mr _compat_rereg_mr _compat_dereg_mr alloc_mw bind_mw dealloc_mw
        _compat_create_cq poll_cq req_notify_cq _compat_cq_event _compat_resize_cq
        _compat_destroy_cq _compat_create_srq _compat_modify_srq _compat_query_srq
        _compat_destroy_srq post_srq_recv _compat_create_qp _compat_query_qp _compat_modify_qp
        _compat_destroy_qp post_send post_recv _compat_create_ah _compat_destroy_ah
        _compat_attach_mcast _compat_detach_mcast _compat_async_event""",
    )


class start_of_ibv_context(Structure):
    _fields_ = (("device", c_void_p), ("ops", ibv_context_ops))


class start_of_ibv_qp(Structure):
    _fields_ = (
        *_fields(c_void_p, "context qp_context pd send_cq recv_cq srq"),
        *_fields(c_uint32, "handle qp_num"),
    )
