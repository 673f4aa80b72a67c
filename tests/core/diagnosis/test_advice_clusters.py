"""Failures between cards and nodes, in containers, and at the host's limits."""

import pytest

from inferwatch.api import diagnose_text
from tests.support.cures import advice, first_advice, without_log
from tests.support.server_logs import NCCL_FAILED, SERVING, docker, sglang, sglang_says, vllm
from tests.support.vllm_logs import ENGINE, fails, ready, said, starting, text_of

NO_FILE = "FileNotFoundError: [Errno 2] No such file or directory"
NOT_MINE = "zmq.error.ZMQError: Cannot assign requested address (addr='tcp://10.0.0.1:5001')"
NO_WEIGHTS = "RuntimeError: Cannot find any model weights with `/models/chat`"
NO_FRONT_END = "RuntimeError: Did not receive response from front-end process within 5 minutes"
UCX_UNPINNED = "ib_md.c:282  UCX  ERROR ibv_reg_mr(address=0x7f, length=1, access=0xf) failed: Cannot allocate memory"
NIXL_FAILED = "nixl._bindings.nixlBackendError: NIXL_ERR_BACKEND"
HASH_DIFFERS = "RuntimeError: NIXL compatibility hash mismatch. Local: a, Remote: b."


def after(line, error):
    return text_of(starting(), [line], fails(0, error))


def nccl(warning):
    return after(f"n1:10:10 [0] init.cc:1 NCCL WARN {warning}", NCCL_FAILED)


@pytest.mark.parametrize(
    ("log", "cure"),
    [
        # NCCL, Gloo and the network
        (nccl("Call to ibv_create_cq failed with error Cannot allocate memory"), "memlock=-1"),
        (nccl("NET/IB: Got completion from peer 10.0.0.2<4> with status=12 opcode=0 len=0 vendor err 129"), "NCCL_IB_TIMEOUT"),
        (nccl("NET/IB : Remote IB device is incompatible. Try selecting NICs of only one link type using NCCL_IB_HCA"), "ports of one kind"),
        (nccl("Failed to initialize any NET plugin"), "Unset NCCL_NET"),
        (nccl("Message truncated : received 1024 bytes instead of 256"), "same NCCL"),
        (nccl("MNNVL (cliqueSize 8) is available but not working on this system."), "NCCL_MNNVL_ENABLE=0"),
        (nccl("No algorithm/protocol available for function AllGather with datatype ncclInt8. NCCL_ALGO was set to Tree."), "Unset the variable"),
        (nccl("NET/OFI Request 0x7f completed with error. RC: 103. Error: 4126 (Unresponsive receiver)"), "security group"),
        (nccl("NET/OFI Unable to register memory (type = 2) for device 0. RC: -12, Error: Cannot allocate memory"), "memlock=-1"),
        (vllm("RuntimeError: [enforce fail at device.cc:84] ifa != nullptr. Unable to find address for: eth0"), "no interface eth0"),
        (vllm("RuntimeError: [enforce fail at device.cc:285] ss1.ss_family == ss2.ss_family. 2 vs 10"), "IPv4"),
        (sglang("torch.distributed.DistNetworkError: The server socket has failed to listen on any local network address. port: 29501, name: EADDRINUSE"), "--nccl-port"),
        (sglang(NOT_MINE, dist_init_addr="10.0.0.1:5000"), "--node-rank 0"),
        # Ray and data parallelism
        (vllm("OSError: validate_socket_filename failed: AF_UNIX path length cannot exceed 107 bytes: /a"), "TMPDIR=/tmp"),
        (vllm("PermissionError: [Errno 13] Permission denied: '/tmp/ray/ray_current_cluster'"), "RAY_TMPDIR"),
        (vllm("RuntimeError: Failed to register worker to Raylet: IOError"), "--num-cpus"),
        (vllm("Exception: The current node timed out during startup."), "raylet.out"),
        (vllm("ConnectionError: Found multiple active Ray instances: {'a:6379', 'b:6379'}."), "ray stop"),
        (vllm("ValueError: The configured object store size (100 GB) exceeds /dev/shm size (10 GB)."), "--object-store-memory"),
        (vllm("ValueError: <object> is not a valid Sentinel", "ray/scripts/scripts.py in add_command_alias"), "click==8.2.1"),
        (vllm("ray.exceptions.RaySystemError: System error: No module named 'vllm'"), "every node"),
        (vllm("ray.exceptions.ActorUnavailableError: The actor 1 is unavailable"), "/tmp/ray/session_latest"),
        (vllm("ray.util.state.exception.ServerUnavailable: Failed to make request. Failed to connect to API server."), "ray[default]"),
        (vllm("ValueError: Current node has no GPU available."), "head without any"),
        (vllm("RuntimeError: Every node should have a unique IP address."), "--node-ip-address"),
        (vllm("AssertionError: The DP master node (ip: 127.0.0.1) is missing or dead"), "--data-parallel-address"),
        (vllm("ValueError: Not enough resources to allocate 2 placement groups, only created 1"), "PACK_STRATEGY=span"),
        (vllm("RuntimeError: Message from engine with unexpected data parallel rank: 4"), "--data-parallel-start-rank"),
        (vllm(NO_FRONT_END), "--data-parallel-rpc-port"),
        (vllm(NOT_MINE, data_parallel_address="10.0.0.1"), "first node"),
        (vllm(NO_WEIGHTS, nnodes=2), "same path"),
        (vllm(NO_WEIGHTS, distributed_executor_backend="ray"), "same path"),
        (vllm("IndexError: list index out of range", "vllm/platforms/interface.py in device_id_to_physical_device_id"), "lists fewer cards"),
        (sglang("ValueError: invalid literal for int() with base 10: 'GPU-1a2b'"), "no UUID"),
        # Cache transfer and experts
        (vllm("RuntimeError: NIXL is not available"), "pip install nixl"),
        (sglang(NIXL_FAILED), "UCX_TLS"),
        (after(UCX_UNPINNED, NIXL_FAILED), "memlock=-1"),
        (vllm(HASH_DIFFERS), "Start both from one version"),
        (vllm("zmq.error.ZMQError: Address already in use (addr='tcp://localhost:5600')", "vllm/nixl_connector.py in zmq_ctx"), "SIDE_CHANNEL_PORT"),
        (vllm("ValueError: Unsupported connector type: OldConnector"), "kv_connector_module_path"),
        (vllm("ValueError: Hybrid KV cache manager is disabled but failed to convert the KV cache specs", kv_transfer_config="a"), "without --kv-transfer-config"),
        (vllm("RuntimeError: cudaHostAlloc failed: 2", "lmcache/v1/memory_management.py in _allocate_cpu_memory"), "max_local_cpu_size"),
        (sglang("ModuleNotFoundError: No module named 'mooncake'"), "mooncake-transfer-engine"),
        (sglang("RuntimeError: Failed to setup Mooncake store, error code: -1"), "mooncake_master"),
        (sglang("ValueError: Invalid IB devices specified for a: ['mlx5_9']."), "/sys/class/infiniband"),
        (sglang("AssertionError: req.bootstrap_room should not be None."), "router"),
        (sglang("AssertionError: The host memory should be larger than the device memory with the current protocol"), "--hicache-ratio"),
        (vllm("ModuleNotFoundError: No module named 'deep_ep'"), "Build DeepEP"),
        (sglang("RuntimeError: Failed: Assertion error /DeepEP/a.cu:1 'false and \"Unsupported hidden\"'", "deep_ep/buffer.py in dispatch", moe_a2a_backend="deepep"), "--moe-a2a-backend none"),
        (vllm("RuntimeError: /nvshmem/src/transport.cpp:275: init failed for transport: IBGDA"), "GDRCopy"),
        # Containers and the host
        (docker("nvidia-container-cli: initialization error: nvml error: driver/library version mismatch"), "reboot"),
        (docker("nvidia-container-cli: initialization error: load library failed: libnvidia-ml.so.1"), "docker-ce"),
        (docker("nvidia-container-cli: device error: 4: unknown device: unknown."), "nvidia-smi -L"),
        (docker("cannot set both Count and DeviceIDs on device request."), "quote it twice"),
        (docker("failed to discover GPU vendor from CDI: no known GPU vendor found"), "cdi generate"),
        ("Error: setting up CDI devices: unresolvable CDI devices nvidia.com/gpu=all\n", "cdi generate"),
        (sglang("RuntimeError: pidfd_getfd: Operation not permitted"), "expandable_segments:False"),
        (vllm("OSError: [Errno 28] No space left on device", "multiprocessing/synchronize.py in __init__"), "--shm-size"),
        (vllm(NO_FILE, "multiprocessing/synchronize.py in __setstate__"), "RemoveIPC"),
        (vllm("AttributeError: 'ShmRingBuffer' object has no attribute 'shared_memory'"), "RemoveIPC"),
        (vllm(NO_FILE, "httpx/_config.py in create_ssl_context", "ssl.py in create_default_context"), "SSL_CERT_FILE"),
        (vllm("FileNotFoundError: [Errno 2] No usable temporary directory found in ['/tmp']"), "TMPDIR"),
    ],
    ids=without_log,
)  # fmt: skip
def test_the_cure_is_among_the_first_three(log, cure):
    assert cure in first_advice(log)


@pytest.mark.parametrize(
    ("log", "misleading"),
    [
        (vllm("ModuleNotFoundError: No module named 'transformers_modules'"), "pip install"),
        (vllm(NO_FRONT_END), "VLLM_ENGINE_READY_TIMEOUT_S"),
        (vllm(HASH_DIFFERS), "RDMA"),
        (after(UCX_UNPINNED, NIXL_FAILED), "swap"),
    ],
    ids=without_log,
)
def test_what_cannot_help_is_not_said(log, misleading):
    assert misleading not in advice(log)


@pytest.mark.parametrize(
    ("log", "cure"),
    [
        (text_of(starting(), ready(), said(ENGINE, "NIXL transfer failure: handshake_failed | Context: {}", "ERROR")), "SIDE_CHANNEL_HOST"),
        (sglang_says(SERVING, "Decode transfer failed for request rank=0 with exception KVTransferError"), "WAITING_TIMEOUT"),
    ],
    ids=without_log,
)  # fmt: skip
def test_a_failed_transfer_is_a_warning_with_its_cure(log, cure):
    assert cure in " ".join(diagnose_text(log).warnings[0].advice)
