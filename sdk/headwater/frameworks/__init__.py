"""Hooks for agent frameworks."""

# A framework's module, and the function of ours ("module:function") that is called with it once it has been
# imported. The rest of its package may still be loading then, so our modules import nothing from it.
HOOKS: dict[str, str] = {
    "langchain_core.tools.base": "headwater.frameworks.langchain:hook_tools",
    "langchain_core.runnables.base": "headwater.frameworks.langchain:hook_chains",
    "langchain_core.language_models.chat_models": "headwater.frameworks.langchain:hook_models",
    "langchain_classic.agents.agent": "headwater.frameworks.langchain:hook_executor",
    "langchain.agents.agent": "headwater.frameworks.langchain:hook_executor",
    "langgraph.pregel": "headwater.frameworks.langgraph:hook",
}
