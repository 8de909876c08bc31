"""Hooks for agent frameworks."""

# A framework's module, and the function of ours ("module:function") that is called with it once it has been
# imported. The rest of its package may still be loading then, so our modules import nothing from it.
HOOKS: dict[str, str] = {
    "langchain_core.tools.base": "headwater.integrations.frameworks.langchain:hook_tools",
    "langchain_core.runnables.base": "headwater.integrations.frameworks.langchain:hook_chains",
    "langchain_core.language_models.chat_models": "headwater.integrations.frameworks.langchain:hook_models",
    "langchain_classic.agents.agent": "headwater.integrations.frameworks.langchain:hook_executor",
    "langchain.agents.agent": "headwater.integrations.frameworks.langchain:hook_executor",
    "langgraph.pregel": "headwater.integrations.frameworks.langgraph:hook",
    "autogen_agentchat.agents._base_chat_agent": "headwater.integrations.frameworks.autogen:hook_agents",
    "autogen_agentchat.teams": "headwater.integrations.frameworks.autogen:hook_teams",
    "autogen_core.tools": "headwater.integrations.frameworks.autogen:hook_tools",
    "crewai": "headwater.integrations.frameworks.crewai:hook",
    "agents.run": "headwater.integrations.frameworks.openai_agents:hook",
    "pydantic_ai.agent": "headwater.integrations.frameworks.pydantic_ai:hook_agents",
    "pydantic_ai.tool_manager": "headwater.integrations.frameworks.pydantic_ai:hook_tools",
    "google.adk.runners": "headwater.integrations.frameworks.google_adk:hook_runners",
    "google.adk.agents.base_agent": "headwater.integrations.frameworks.google_adk:hook_agents",
    "google.adk.tools.base_tool": "headwater.integrations.frameworks.google_adk:hook_tools",
    "litellm": "headwater.integrations.frameworks.litellm:hook",
    "mcp.client.session": "headwater.integrations.frameworks.mcp:hook",
}
