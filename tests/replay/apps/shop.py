"""A program that knows nothing of recording."""

import sys

import openai

import headwater

PROMPT = "You handle refunds."


@headwater.tool
def find_order(number):
    return {"number": number, "notes": "é long story " * 30_000 if number == 7 else ""}


@headwater.run(task_type="refund")
def handle(number):
    with headwater.agent("clerk"):
        order = find_order(number)
        messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": f"Order {order['number']}"}]
        stream = openai.OpenAI().chat.completions.create(model="m", messages=messages, stream=True)
        said = "".join(chunk.choices[0].delta.content or "" for chunk in stream)
    if number == 7:
        raise LookupError(said)


if __name__ == "__main__":
    for number in sys.argv[1:]:
        handle(int(number))
