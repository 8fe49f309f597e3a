from lucflow.core.jit import compile_kernel


def test_a_kernel_compiles_where_numba_cannot_cache_it():
    namespace = {}
    exec("def add(first, second): return first + second", namespace)  # it has no source directory
    assert compile_kernel()(namespace["add"])(1, 2) == 3
