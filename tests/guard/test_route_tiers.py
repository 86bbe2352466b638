"""Every route of the agent API says what an agent may do with it."""

from clawmini.api import tiers
from clawmini.api.agent import AgentApi


def test_every_agent_route_declares_its_tier():
    routes = list(AgentApi(None).app.router.routes())

    assert len(routes) > 20
    assert [route.resource.canonical for route in routes if tiers.tier_of(route.handler) is None] == []
