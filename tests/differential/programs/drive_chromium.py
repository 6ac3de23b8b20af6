"""Starts the browser given, opens the address that the gate names, and prints the page's text.

It speaks the DevTools protocol over the pipes that Chromium expects as descriptors 3 and 4.
"""

import itertools
import json
import os
import sys
from pathlib import Path
from typing import Any

browser_reads, requests = os.pipe()
replies, browser_writes = os.pipe()
requests = os.dup2(requests, 20, inheritable=False)
replies = os.dup2(replies, 21, inheritable=False)
browser_reads = os.dup2(browser_reads, 22, inheritable=False)
browser = os.posix_spawn(
    sys.argv[1], [*sys.argv[1:], "--remote-debugging-pipe"], os.environ,
    file_actions=[(os.POSIX_SPAWN_DUP2, browser_reads, 3),
                  (os.POSIX_SPAWN_DUP2, browser_writes, 4)])
os.close(browser_writes)
numbers = itertools.count(1)


def receive() -> Any:
    message = b""
    while (byte := os.read(replies, 1)) != b"\0":
        if not byte:
            sys.exit(f"the browser ended with wait status {os.waitpid(browser, 0)[1]}")
        message += byte
    return json.loads(message)


def call(method: str, session: str = "", **parameters: object) -> Any:
    request = {"id": next(numbers), "method": method, "params": parameters}
    if session:
        request["sessionId"] = session
    os.write(requests, json.dumps(request).encode() + b"\0")
    while (reply := receive()).get("id") != request["id"]:
        if reply.get("method") == "Inspector.targetCrashed":
            sys.exit("the renderer crashed")
    return reply["result"]


call("Browser.getVersion")
Path("target").write_text(f"{browser}\n")
tab = call("Target.createTarget", url=Path("gate").read_text().strip())["targetId"]
page = call("Target.attachToTarget", targetId=tab, flatten=True)["sessionId"]
call("Inspector.enable", page)
text = ""
while not text.startswith("sum"):
    answer = call("Runtime.evaluate", page, expression="document.body?.textContent ?? ''")
    text = answer["result"]["value"]
print(text)
call("Browser.close")
sys.exit(os.waitstatus_to_exitcode(os.waitpid(browser, 0)[1]))
