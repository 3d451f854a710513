import pytest
from messaging_rig import Rig


@pytest.fixture
def rig(sandbox):
    return Rig(sandbox, "tmux")


@pytest.fixture(params=["tmux", "pty"])
def each_rig(sandbox, request):
    return Rig(sandbox, request.param)
