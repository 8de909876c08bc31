"""A small interceptor that stands in for record and replay."""

import contextlib

from headwater.tracing import interception


class Steering(interception.Interceptor):
    def __init__(self, answers, routes):
        self.answers, self.routes = answers, routes
        self.asked, self.seen = [], []

    def tool_call(self, call):
        self.asked.append(call.name)
        call.on_close.append(lambda _: self.seen.append(type(call.error or call.result).__name__))
        answer = self.answers.get(call.name)
        if isinstance(answer, Exception):
            raise answer
        return answer and interception.Answer(answer)

    def handoff(self, position, to_agent, payload):
        return self.routes.get(to_agent)


@contextlib.contextmanager
def steering(routes=None, **answers):
    interceptor = Steering(answers, routes or {})
    interception.interceptors.append(interceptor)
    try:
        yield interceptor
    finally:
        interception.interceptors.remove(interceptor)
