"""Which devices can train, and which errors are the machine's and say nothing of a model."""

import errno
import re
import warnings
from functools import cache

import torch

from gtbench._messages import DeviceError, GtbenchError, notice

_SYSTEM_ERRORS = {"ENOSPC", "EDQUOT", "EROFS", "EFBIG", "EACCES", "EIO", "EMFILE", "ENFILE"}
_DEVICE_ERRORS = re.compile(r"CUDA (error|driver|unknown error)|CUBLAS_STATUS|CUDNN_STATUS|NVIDIA driver")
_MODELS_OWN = re.compile(r"device-side assert|out of memory|illegal memory access")


def fault_of(device: str) -> str:
    """Why torch cannot compute there; empty if it can. Counting a GPU does not show that it works."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(2, device=device).sum().item()
    except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
        return str(error).strip().partition("\n")[0]
    return ""


@cache
def gpus() -> dict[str, str]:
    """Each one that torch counts, with its fault."""
    return {name: fault_of(name) for name in (f"cuda:{index}" for index in range(torch.cuda.device_count()))}


@cache
def automatic() -> list[str]:
    for name, fault in gpus().items():
        if fault:
            notice(f"{name} is left out, since torch cannot use it: {fault}")
    return [name for name, fault in gpus().items() if not fault] or ["cpu"]


def named(name: str) -> list[str]:
    """The devices that a value of `--device` stands for on this machine."""
    if name in ("auto", "cpu"):
        return automatic() if name == "auto" else ["cpu"]
    found = {gpu: fault for gpu, fault in gpus().items() if name in ("cuda", gpu)}
    if not found:
        raise GtbenchError(f"there is no device {name}: torch sees {', '.join(gpus()) or 'no GPU'}")
    if all(found.values()):
        raise GtbenchError(f"torch cannot use {name}: {next(iter(found.values()))}. --device cpu trains without it")
    return [gpu for gpu, fault in found.items() if not fault]


def is_spoilt(device: str) -> bool:
    """After an assertion on a GPU, every later call of that process fails too."""
    return bool(fault_of(automatic()[0] if device == "auto" else device))


def require_working(device: str) -> None:
    if fault := fault_of(device):
        raise _stopped(device, fault)


def raise_if_the_machines(error: BaseException, device: str) -> None:
    if isinstance(error, OSError) and errno.errorcode.get(error.errno or 0) in _SYSTEM_ERRORS:
        raise error
    if device != "cpu" and _DEVICE_ERRORS.search(str(error)) and not _MODELS_OWN.search(str(error)):
        raise _stopped(device, str(error).strip().partition("\n")[0])


def _stopped(device: str, fault: str) -> DeviceError:
    return DeviceError(f"{device} has failed: {fault}. Finished work is kept, and --device cpu goes on without it")
