import pytest
from support import real_agents
from support.agent_stage import Stage
from support.offline import model

__all__ = ["model"]


@pytest.fixture(params=real_agents.NAMES)
def stage(request, sandbox, model):
    return Stage(sandbox, model, request.param)
