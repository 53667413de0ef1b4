"""An agent with no framework, whose tool is slow enough to raise an alert."""

import time

from hub.client import Client

hub = Client()


@hub.tool(slow_after=0.2)
def search(query: str) -> list[str]:
    time.sleep(0.5)
    return ["06:12", "18:37"]


with hub.run("plain-python"), hub.turn("When is high tide?") as turn:
    times = search("high tide")
    with hub.model_call("scripted") as call:
        for word in ("High", " tide", " is", " at ", times[0]):
            call.token(word)
            time.sleep(0.05)
        call.usage(input=12, output=5)
    turn.output = f"High tide is at {times[0]}"

print(turn.output)
