import pytest
from run_rig import Rig


@pytest.fixture
def rig(sandbox):
    return Rig(sandbox)
