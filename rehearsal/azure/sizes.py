"""The VM sizes that the stand-in offers. Its own table, so that a slip in the planner's shows."""

import re
from typing import NamedTuple

from ..provider import Refused


class Vm(NamedTuple):
    vcpus: int
    gib: int
    gpus: int = 0
    mig: bool = False


# Name: GiB and GPUs.
_GPU_SIZES = {
    "NC4as_T4_v3": (28, 1), "NC8as_T4_v3": (56, 1), "NC16as_T4_v3": (110, 1), "NC64as_T4_v3": (440, 4),
    "NC24ads_A100_v4": (220, 1), "NC48ads_A100_v4": (440, 2), "NC96ads_A100_v4": (880, 4),
    "NC40ads_H100_v5": (320, 1), "NC80adis_H100_v5": (640, 2),
    "NC24lds_xl_RTXPRO6000BSE_v6": (72, 1), "NC36lds_xl_RTXPRO6000BSE_v6": (72, 1),
    "NC36ds_xl_RTXPRO6000BSE_v6": (132, 1), "NC72lds_xl_RTXPRO6000BSE_v6": (132, 1),
    "NC72ds_xl_RTXPRO6000BSE_v6": (264, 1), "NC144lds_xl_RTXPRO6000BSE_v6": (264, 1),
    "NC144ds_xl_RTXPRO6000BSE_v6": (516, 1), "NC288lds_xl_RTXPRO6000BSE_v6": (516, 2),
    "NC288ds_xl_RTXPRO6000BSE_v6": (1032, 2),
    "NV6ads_A10_v5": (55, 1), "NV12ads_A10_v5": (110, 1), "NV18ads_A10_v5": (220, 1), "NV36ads_A10_v5": (440, 1),
    "NV36adms_A10_v5": (880, 1), "NV72ads_A10_v5": (880, 2),
    "ND96asr_v4": (900, 8), "ND96amsr_A100_v4": (1800, 8), "ND96isr_H100_v5": (1900, 8), "ND96isr_H200_v5": (1850, 8),
}  # fmt: skip
_GIB_A_VCPU = {"D": 4, "E": 8, "F": 2}


def vm(size: str) -> Vm:
    match = re.fullmatch(r"Standard_(([A-Z]+)(\d+)\w+)", size)
    if match and match[1] in _GPU_SIZES:
        return Vm(int(match[3]), *_GPU_SIZES[match[1]], mig=bool(re.search("A100|H100|H200|^ND", match[1])))
    if match and match[2] in _GIB_A_VCPU:
        return Vm(int(match[3]), int(match[3]) * _GIB_A_VCPU[match[2]])
    raise Refused(f"VMSizeNotSupported: {size} is not offered")
