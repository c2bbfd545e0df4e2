import pytest
from kernel_brute_force import KERNELS, Reference


@pytest.fixture(params=KERNELS)
def reference(request):
    return KERNELS[request.param]


@pytest.fixture
def reference_for():
    return Reference
