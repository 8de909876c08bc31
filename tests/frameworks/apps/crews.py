import asyncio

from crewai import LLM, Agent, Crew, Process, Task
from crewai.flow import Flow, HumanFeedbackPending, human_feedback, listen, start
from crewai.tools import BaseTool, tool
from scenarios import call, main, run_example, scenario, script
from steering import steering

import headwater


@tool
def search(query: str) -> dict:
    """Search."""
    return {"found": query}


class Fetch(BaseTool):
    name: str = "fetch"
    description: str = "Fetch."

    def _run(self, url: str):
        raise ConnectionError("unreachable")


model = LLM(model="gpt-4o", max_retries=0)


def agent(name, *steps, tools=(search,), **options):
    return Agent(role=name, goal="Work.", backstory=script(name, *steps), llm=model, tools=list(tools), **options)


def task(worker=None, **options):
    return Task(description="Do {job}.", expected_output="Text.", agent=worker, **options)


def crew(*agents, **options):
    return Crew(agents=list(agents), tasks=[task(each) for each in agents], **options)


def newsroom(**options):
    return crew(agent("researcher", call("search", query="a"), "Notes."), agent("writer", "A draft."), **options)


@scenario
def sequential():
    return newsroom().kickoff().raw


@scenario
def streamed():
    output = newsroom(stream=True).kickoff()
    list(output)
    return output.result.raw


@scenario
async def many_at_once():
    await asyncio.gather(newsroom().akickoff(), newsroom().kickoff_async(), newsroom().akickoff())


@scenario
def async_tasks():
    lead, left, right, judge = (agent(name, "Done slowly.") for name in ("lead", "left", "right", "judge"))
    tasks = [task(lead), task(left, async_execution=True), task(right, async_execution=True), task(judge)]
    Crew(agents=[lead, left, right, judge], tasks=tasks).kickoff()


def managed():
    delegate = call("delegate_work_to_coworker", task="Pay.", context="Now.", coworker="billing")
    manager = agent("manager", delegate, "Done.", tools=[], allow_delegation=True)
    workers = [agent("billing", call("search", query="a"), "Paid."), agent("legal", "Sued.")]
    return Crew(agents=workers, tasks=[task()], process=Process.hierarchical, manager_agent=manager)


@scenario
def hierarchical():
    managed().kickoff()


@scenario
def rerouted():
    with steering({"billing": "legal"}):
        managed().kickoff()


@scenario
def alone():
    with headwater.run("mine"):
        agent("solo", call("search", query="a"), "Found.").kickoff("Go.")


@scenario
def templated_role():
    crew(agent("{job} analyst", "Done.")).kickoff({"job": "private"})


@scenario
def flow():
    class Essay(Flow):
        @start()
        def draft(self):
            return newsroom().kickoff()

        @listen(draft)
        async def review(self):
            return await agent("critic", "Fine.").kickoff("Review.")

    Essay().kickoff()


@scenario
def iteration_limit():
    crew(agent("looper", call("search", query="a"), call("search", query="b"), "Best guess.", max_iter=2)).kickoff()


@scenario
def model_fails():
    crew(agent("writer", 400, max_retry_limit=1)).kickoff()


@scenario
def intercepted():
    @tool("count")
    @headwater.tool
    def tally(what: str) -> int:
        """Count."""
        return 7

    steps = call("count", what="a"), call("search", query="a"), call("fetch", url="x"), "Done."
    with steering(search="canned", fetch=TimeoutError("injected")) as steered:
        output = crew(agent("clerk", *steps, tools=[tally, search, Fetch()])).kickoff()
    told = [each["content"] for each in output.tasks_output[0].messages if each["role"] == "tool"]
    return [steered.asked, steered.seen, told]


class AskLater:
    def request_feedback(self, context, flow):
        raise HumanFeedbackPending(context=context)


class Reviewed(Flow):
    @start()
    @human_feedback(message="Print it?", provider=AskLater())
    def draft(self):
        return crew(agent("writer", "Draft.")).kickoff().raw

    @listen(draft)
    def publish(self):
        crew(agent("printer", "Printed.")).kickoff()


@scenario
def paused_flow():
    Reviewed.from_pending(Reviewed().kickoff().context.flow_id).resume("yes")


class TextOnly(type(model)):
    def supports_function_calling(self):
        return False


@scenario
def tools_asked_for_in_text():
    reader = agent("reader", 'Thought: Look.\nAction: search\nAction Input: {"query": "a"}', "Final Answer: Found.")
    reader.llm = TextOnly(model="gpt-4o")
    crew(reader).kickoff()


@scenario
def example():
    run_example("crewai_app.py")


@scenario
def missing_tool():
    crew(agent("clerk", call("missing"), "Done.")).kickoff(inputs={"job": "it", "user_id": "ann", "service": "dry"})


main()
