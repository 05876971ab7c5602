"""The CUDA kernels: compiled for a GPU, and run against Numba's, on a GPU or else on the host."""

import inspect
import re
import sys
from functools import reduce
from types import SimpleNamespace

import gpu_stand_in
import numpy as np
import pytest
from gpu_host_kernels import HostKernel, kernel_names
from scipy import sparse

from geogmrf.kernels import cuda
from geogmrf.kernels.device import CPU, gpu
from geogmrf.kernels.sparse import SparseMatrix

REALS, ENTRIES = (np.float32, np.float64), (np.int32, np.int64)
# The oldest architecture that CUDA 13 serves, and a recent one.
ARCHITECTURES = ("sm_75", "sm_90")


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("real", REALS)
def test_every_variant_compiles_and_stays_in_registers(real, is_packed, entry):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    source = cuda.kernel_source(real, cuda.PACK_BYTES // np.dtype(real).itemsize if is_packed else 1, entry)
    for architecture in ARCHITECTURES:
        # The first two are CuPy's. A cached compilation would print no report.
        options = f"--std=c++17 -ftz=true -arch={architecture} --ptxas-options=-v".encode().split()
        options += [b"--no-cache"] * (nvrtc.nvrtcVersion()[1:] >= (12, 9))
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"cuda.cu", 0, [], [])
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        nvrtc.nvrtcDestroyProgram(program)
        report = log.decode()
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS and "warning" not in report, report
        assert sorted(re.findall(r"entry function '(\w+)'", report)) == sorted(kernel_names(source))
        assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}, report


@pytest.fixture(params=[(real, batch) for real in ("f4", "f8") for batch in (1, 3, 16)], ids=str)
def draw(request):
    """Random batches of one precision and width, or with ``width=`` other arrays of that precision."""
    (real, batch), random = request.param, np.random.default_rng(0)
    return lambda rows, width=(batch,): random.standard_normal((rows, *width)).astype(real)


def assert_same_on_both(primitive, *arguments, shift=0):
    """Compare what it returns and all that it writes. NaN around each array shows a step beyond it."""
    device, margin = gpu(), 64 + shift
    floats = {id(a): a for a in arguments if isinstance(a, np.ndarray) and a.dtype.kind == "f"}
    padded = {key: device.put(np.pad(a.ravel(), margin, constant_values=np.nan)) for key, a in floats.items()}
    moved = {id(a): device.put(a) for a in arguments if isinstance(a, np.ndarray)}
    moved |= {key: padded[key][margin:-margin].reshape(a.shape) for key, a in floats.items()}
    answer = getattr(device, primitive)(*(moved.get(id(each), each) for each in arguments))
    expected = getattr(CPU, primitive)(*arguments)
    tolerance = 200 * max(np.finfo(a.dtype).eps for a in floats.values())
    for key, a in floats.items():
        wanted = np.pad(a.ravel(), margin, constant_values=np.nan)
        np.testing.assert_allclose(device.get(padded[key]), wanted, tolerance, tolerance)
    if isinstance(expected, np.ndarray):
        assert answer.dtype == expected.dtype
        np.testing.assert_allclose(device.get(answer), expected, tolerance, tolerance)
    elif expected is not None:
        assert answer == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("entry", ENTRIES)
def test_sparse_products(cupy, draw, entry):
    matrix = sparse.random_array((301, 77), density=0.04, format="csr", random_state=0)
    assert (np.diff(matrix.indptr) == 0).any()
    arrays = matrix.indptr.astype(entry), matrix.indices.astype(entry), draw(matrix.nnz, ())
    for base, shift in [(None, 0), (draw(301), 0), (draw(301), 1)]:
        assert_same_on_both("csr", *arrays, draw(77), -0.7, base, np.nan * draw(301), shift=shift)


@pytest.mark.parametrize("shape", [(1, 5), (2, 5), (5, 1), (3, 3), (10, 7), (11, 7), (27, 90)], ids=str)
def test_stencils_write_the_interior_and_nothing_else(cupy, draw, shape):
    n_cells = shape[0] * shape[1]
    assert_same_on_both("stencil", draw(shape[0], (9,)), draw(n_cells), draw(n_cells))


def test_blends(cupy, draw):
    for scale in (None, draw(301, ())):
        assert_same_on_both("blend", draw(301), 0.3, -2.0, scale, draw(301))
        assert_same_on_both("blend", draw(301), 1, 1, scale, draw(301), shift=1)
        assert_same_on_both("blend", np.nan * draw(301), 0, 1.5, scale, draw(301))
        itself = draw(301)
        assert_same_on_both("blend", itself, 0.5, 1.5, scale, itself)


def test_dot_products(cupy, draw, monkeypatch):
    monkeypatch.setattr(cuda, "DOT_THREADS", 300)
    for rows in (0, 5, 1001):
        assert_same_on_both("dot", draw(rows), draw(rows))
        assert_same_on_both("row_dots", draw(rows), draw(rows))


def test_offsets_beyond_32_bits(cupy):
    n_rows = 2**31 // 5 + 2
    try:
        x = cupy.zeros((n_rows, 5), np.float32)  # On the host, only the page that is written takes memory.
    except MemoryError:
        pytest.skip("there is no room for 2**31 floats")
    x[-1] = 3
    picker = SparseMatrix(sparse.csr_array(([2.0], [n_rows - 1], [0, 1]), (1, n_rows)))
    np.testing.assert_array_equal(picker.times(x).get(), [[6] * 5])


def test_a_hub_is_split_into_short_rows(cupy, draw):
    dense = np.eye(700)
    dense[3], dense[9] = 0.1, 0
    x, base = draw(700), draw(700)
    answer = SparseMatrix(dense).times(cupy.asarray(x), 2.0, cupy.asarray(base))
    np.testing.assert_allclose(answer.get(), dense @ x + 2 * base, atol=1e-4)


def test_a_kernel_is_never_given_another_type_or_layout(cupy):
    x = cupy.ones((8, 8))
    for other in (x.T, x.astype(np.float32)):
        with pytest.raises(TypeError, match="contiguous float64"):
            gpu().dot(x, other)


def test_an_indefinite_matrix_raises(cupy):
    matrix = np.array([[1.0, 2.0], [2.0, 1.0]])
    for matrices in (matrix, np.stack([np.eye(2), matrix])):
        with pytest.raises(np.linalg.LinAlgError):
            gpu().cholesky(cupy.asarray(matrices))


def test_arrays_never_cross_unasked(cupy):
    on_device, on_host = cupy.ones(3), np.ones(3)
    crossings = [
        lambda: np.asarray(on_device),
        lambda: on_device + on_host,
        lambda: on_host @ on_device,
        lambda: cupy.concatenate([on_device, on_host]),
        lambda: on_device.__setitem__(slice(None), on_host),
        lambda: on_host.__setitem__(slice(None), on_device),
    ]
    for cross in crossings:
        with pytest.raises((TypeError, ValueError, AttributeError)):
            cross()
    assert isinstance(on_device.sum(), cupy.ndarray)


def test_the_host_refuses_arguments_that_a_gpu_would_misread(cupy):
    if cupy is not gpu_stand_in.cupy:
        pytest.skip("kernels run on the GPU")
    blend, x = HostKernel(cuda.kernel_source(np.float32, 1, np.int32), "blend"), np.ones(1, np.float32)
    with pytest.raises(TypeError, match="Argument 3"):
        blend((1,), (1,), (1, 1, x, 1.0, np.float32(1), None, x))


def test_the_stand_in_offers_nothing_that_cupy_lacks():
    real = pytest.importorskip("cupy")  # It imports without a GPU.

    def paths(namespace):
        for name, value in vars(namespace).items():
            if not name.startswith("_"):
                yield [name]
                if isinstance(value, SimpleNamespace | type):
                    yield from ([name, *rest] for rest in paths(value))

    for path in paths(gpu_stand_in.cupy):
        assert reduce(getattr, path, real) is not None
    for owner, offers in [
        (real, gpu_stand_in.FUNCTIONS | gpu_stand_in.CREATORS),
        (real.ndarray, gpu_stand_in.METHODS),
    ]:
        for name, keywords in offers.items():
            function = getattr(owner, name)
            # A compiled function has its signature on the first line of its docstring.
            signature = inspect.signature(function) if inspect.isfunction(function) else function.__doc__
            assert set(keywords.split()) <= set(re.findall(r"\w+", str(signature).splitlines()[0])), name


def test_without_cupy_or_a_gpu_the_error_says_what_to_do(monkeypatch):
    import geogmrf

    def no_driver():
        raise gpu_stand_in.CUDARuntimeError("cudaErrorInsufficientDriver")

    with gpu_stand_in.standing_in() as stand_in, monkeypatch.context() as patch:
        patch.setattr(stand_in.cuda.runtime, "getDeviceCount", no_driver)
        with pytest.raises(ValueError, match="finds none.*nvidia-smi"):
            geogmrf.interpolate(np.eye(4), device="cuda")
        patch.setitem(sys.modules, "cupy", None)
        with pytest.raises(ValueError, match=r"geogmrf\[gpu\]"):
            geogmrf.interpolate(np.eye(4), device="cuda")
    with pytest.raises(ValueError, match="'cpu' or 'cuda'"):
        geogmrf.interpolate(np.eye(4), device="gpu")
