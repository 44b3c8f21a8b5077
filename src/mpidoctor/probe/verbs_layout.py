"""The parts of infiniband/verbs.h that the trial needs, under their C names."""

from ctypes import Structure, c_char, c_int, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

IBV_ACCESS_LOCAL_WRITE = 1
IBV_QPT_RC = 2
IBV_QPT_UD = 4
IBV_QPS_INIT = 1
IBV_QP_STATE = 1 << 0
IBV_QP_PKEY_INDEX = 1 << 4
IBV_QP_PORT = 1 << 5
IBV_QP_QKEY = 1 << 6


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
