import itertools
import random

import pytest

from headwater.delivery.encoding import short_hash
from headwater.integrations.models import prompt_versions

NAMES = [
    "Ann Lee",
    "Ann Ray",
    "Bob",
    "Dr. J. van der Berg",
    "O'Neil-Smith",
    "Zoë Müller",
    "李明",
    "Acme, Inc.",
    "Cy Li",
]
WORDS = [
    "rope",
    "tar",
    "sail",
    "mast",
    "keel",
    "the",
    "a",
    "of",
    "is",
    "in",
    "stock",
    "order",
    "was",
    "late",
    "refund",
    "paid",
    "never",
    "for",
    "and",
    "ships",
    "today",
]
RULES = "Be brief. Refund at most 50 dollars. Never guess.\nAnswer in French."
TEMPLATES = [
    "You are helping {name}. " + RULES,
    "You are the assistant of a shop. " + RULES + "\nCustomer: {name}",
    "{name} is on the {plan} plan, with account {number} and address {mail}. " + RULES + " Thank {name} at the end.",
    "You work for a shop. Today is {date}, and it is {time}. " + RULES + " Greet {name}.",
    "You answer from notes. " + RULES + "\n<notes>\n{notes}\n</notes>\nCite the notes that you use.",
]
EDITS = [
    ("brief", "thorough"),
    ("50", "500"),
    ("French", "German"),
    (" Never guess.", ""),
    ("Be ", "Always apologise. Be "),
]
_agents = itertools.count()


class Process:
    """One agent as a process sees it, from its start."""

    def __init__(self, seed=0):
        self.agent, self.random, self.runs = f"agent-{next(_agents)}", random.Random(seed), itertools.count()

    def version(self, prompt):
        return prompt_versions.version_of(prompt, self.agent, str(next(self.runs)))

    def versions(self, template, count):
        return [self.version(template.format(**self._values())) for _ in range(count)]

    def _values(self):
        pick, number = self.random.choice, self.random.randrange
        notes = [" ".join(self.random.choices(WORDS, k=number(5, 15))).capitalize() + "." for _ in range(number(2, 9))]
        return {
            "name": pick(NAMES),
            "plan": pick(["Gold", "Silver", "Bronze"]),
            "number": f"AC-{number(10**6)}",
            "mail": f"user{number(999)}@example.com",
            "date": f"{pick(['Monday', 'Friday'])}, {pick(['March', 'May'])} {number(1, 29)}, 2026",
            "time": f"{number(24)}:{number(10, 60)}",
            "notes": "\n".join(notes),
        }


@pytest.mark.parametrize("template", TEMPLATES, ids=range(len(TEMPLATES)))
def test_every_process_arrives_at_one_version(template):
    assert len({version for seed in range(10) for version in Process(seed).versions(template, 80)[60:]}) == 1


@pytest.mark.parametrize("edit", EDITS, ids=range(len(EDITS)))
@pytest.mark.parametrize("template", TEMPLATES, ids=range(len(TEMPLATES)))
def test_an_edit_gives_a_new_version_with_a_restart_or_without(template, edit):
    process, edited = Process(), template.replace(*edit)
    before, after = process.versions(template, 60), process.versions(edited, 60)
    assert set(before).isdisjoint(after)
    assert after[-1] == Process(1).versions(edited, 60)[-1]


def test_a_name_is_learned_from_three_customers():
    process = Process()
    versions = [process.version(TEMPLATES[0].format(name=name)) for name in NAMES[2:]]
    assert len(set(versions[2:])) == 1


@pytest.mark.parametrize("template", [RULES, TEMPLATES[0]], ids=["fixed", "filled"])
def test_one_place_that_is_edited_again_and_again_is_no_blank(template):
    process = Process()
    last = [process.versions(template.replace("50", str(limit)), 30)[-1] for limit in range(10, 90, 10)]
    assert len(set(last)) == len(last)


def test_fixed_prompts_keep_the_plain_hash_of_their_text():
    process, prompts = (
        Process(),
        [f"You work for a shop. {job}" for job in ("Plan it.", "Write it well.", "Check the sums.")],
    )
    assert [process.version(each) for each in prompts * 3] == [short_hash(each.encode()) for each in prompts * 3]


def test_prompts_that_never_settle_are_seldom_studied(monkeypatch):
    lessons, process = [], Process()
    monkeypatch.setattr(prompt_versions, "learn_template", lambda *given: lessons.append(given))
    for number in range(1000):
        process.version(f"Prompt {number}")
    assert len(lessons) < 50
