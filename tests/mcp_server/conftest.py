import os
import sys
from contextlib import contextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.support.processes import HEADWATER


class Assistant:
    """The official client, for tests that are not async."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def tools(self):
        return self.portal.call(self.client.list_tools).tools

    def ask(self, tool, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    def error(self, tool, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert result.is_error, result.content
        return result.content[0].text


@pytest.fixture(scope="session")
def connect():
    """Starts a real `headwater mcp` with these flags and variables, and no others of Anthropic's."""

    @contextmanager
    def connected(*flags, env=None, cwd=None):
        arguments = [*HEADWATER[1:], "mcp", *map(str, flags)]
        inherited = {name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ}
        command = StdioServerParameters(command=sys.executable, args=arguments, env=inherited | (env or {}), cwd=cwd)
        with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(command)) as client:
            yield Assistant(portal, client)

    return connected
