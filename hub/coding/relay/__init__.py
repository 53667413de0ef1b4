"""Carries a coding agent's hooks to the hub without ever making the agent wait.

    agent --runs--> hook.py --a file--> spool folder --> relay process --HTTP--> hub

The hook, `hub/relay/hook.py`, only writes a file. So it takes the same few milliseconds whether the
hub is up, down or frozen. One relay for each spool folder sends the payloads in order, retries
while the hub is away, and reports what no hook says, such as the agent's process being killed. The
first hook starts the relay, and the relay exits once its agents have.

With `connect --control`, the hook for a permission request stays open for an answer: see `holds`.
The hook before a tool also refuses a blocked call, from a file that the relay keeps: see `keeper`.
"""
