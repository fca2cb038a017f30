"""The least that GAIA's Agent UI runs as an agent. The flagship is in no released package."""

from gaia.agents.base.agent import Agent


class Plain(Agent):
    AGENT_ID = "plain"
    AGENT_NAME = "Plain"

    def __init__(self, **options):
        self.response_mode = "conversational"
        super().__init__(**options)

    def _get_system_prompt(self):
        return "Answer in one short sentence."

    def _register_tools(self):
        pass
