"""The simulated agents and their jobs. In any text, `$` stands for the job's subject."""

from collections.abc import Callable
from dataclasses import dataclass

from hub.demo import twists
from hub.demo.outage import UNRELIABLE
from hub.demo.script import Model, Script, Tool
from hub.wire.events import DecisionType

SONNET = Model("claude-sonnet-4-5", "anthropic")
HAIKU = Model("claude-haiku-4-5", "anthropic")
GPT = Model("gpt-5", "openai")
MINI = Model("gpt-5-mini", "openai")
FLASH = Model("gemini-2.5-flash", "google")


@dataclass(frozen=True, kw_only=True)
class Role:
    agent: str
    source: str
    model: Model
    subjects: tuple[str, ...]
    prompt: str
    opening: str
    twist: Callable[[Script, str], None] | None = None
    # Whether every run meets the twist, so that stopping one run does not help.
    twist_lasts: bool = False
    decision_type: DecisionType
    plan: str
    expects: str
    # The option that it turned down, and why.
    rejects: tuple[str, str]
    # Each step's tools run at once.
    steps: tuple[tuple[Tool, ...], ...]
    answer: str


ROLES = (
    Role(
        agent="research-lead",
        source="worker-1",
        model=SONNET,
        subjects=("heat pumps in cold climates", "sodium-ion batteries", "urban tree cover"),
        prompt="Write a one-page brief on $",
        opening="I will have the sources checked while I outline the brief.",
        twist=twists.delegate,
        decision_type="task_breakdown",
        plan="Two independent searches will show whether the figures agree, so I am "
        "running them side by side before I write anything.",
        expects="Two sources that agree",
        rejects=("Write from memory", "The figures may be stale"),
        steps=(
            (
                Tool("web_search", 1_400, {"query": "$ cost trend"}, {"results": 10}),
                Tool("search_papers", 2_200, {"query": "$ review"}, {"papers": 6}),
            ),
            (Tool("fetch_page", 900, {"url": "https://example.org/report"}, "18 pages of text"),),
        ),
        answer="The evidence on $ is stronger than it was five years ago, but it is uneven. "
        "Field studies agree on the direction of the effect and differ on its size by"
        " about a third. Costs have fallen in each of the last four years. The brief "
        "lists the three primary sources and marks the claims that rest on only one.",
    ),
    Role(
        agent="data-analyst",
        source="worker-2",
        model=GPT,
        subjects=("weekly signups", "checkout conversion", "refund rate"),
        prompt="Why did $ move last week?",
        opening="First I need half a year of weekly figures.",
        twist=twists.run_slowly,
        decision_type="tool_selection",
        plan="A change in one region or one platform would explain this, so I am splitting"
        " the figure both ways.",
        expects="One segment explains it",
        rejects=("Fit a seasonal model", "Too little history"),
        steps=(
            (
                Tool("query_warehouse", 1_600, {"metric": "$", "by": "region"}, {"rows": 12}),
                Tool("query_warehouse", 2_100, {"metric": "$", "by": "platform"}, {"rows": 4}),
            ),
            (Tool("plot", 500, {"kind": "line"}, "chart.png"),),
        ),
        answer="The change in $ comes almost wholly from Android, and it starts on Tuesday "
        "afternoon, when version 8.4 went out. The other platforms are within their "
        "usual range. I would look at that release before anything else.",
    ),
    Role(
        agent="release-manager",
        source="worker-1",
        model=SONNET,
        subjects=("billing-api", "search-indexer", "web-frontend"),
        prompt="Release $ if staging is healthy",
        opening="Staging looks healthy. Production needs an approval.",
        twist=twists.ask_for_approval,
        decision_type="checkpoint",
        plan="I am comparing errors and latency with the last release before I widen the rollout.",
        expects="No rise in errors",
        rejects=("Roll out at once", "No way to compare"),
        steps=(
            (
                Tool("read_metrics", 800, {"service": "$", "window": "15m"}, {"errorRate": 0.0004}),
                Tool("smoke_test", 2_600, {"service": "$"}, "12 of 12 passed"),
            ),
        ),
        answer="The new build of $ is serving all traffic. Errors are level with the last "
        "release, and the slowest requests are 4 ms faster. The previous build stays "
        "ready for an hour in case it has to come back.",
    ),
    Role(
        agent="invoice-auditor",
        source="worker-2",
        model=MINI,
        subjects=("batch 2291", "batch 2304", "batch 2317"),
        prompt="Reconcile the invoices in $",
        opening="I will match each invoice to its ledger entry.",
        twist=twists.fail,
        decision_type="verification",
        plan="Totals can agree while lines do not, so I am matching line by line against "
        "the orders.",
        expects="Every line matches",
        rejects=("Compare totals only", "Errors can cancel out"),
        steps=(
            (Tool("list_invoices", 450, {"batch": "$"}, {"invoices": 84}),),
            (Tool("match_orders", 1_900, {"batch": "$"}, {"matched": 82, "open": 2}),),
        ),
        answer="In $, 82 of 84 invoices match their orders. One was billed twice and one has"
        " the wrong tax rate. I have put both on hold, with a note for the supplier.",
    ),
    Role(
        agent="travel-planner",
        source="worker-3",
        model=UNRELIABLE,
        subjects=("Lisbon", "Kraków", "Ljubljana"),
        prompt="Get me to $ on Tuesday, before noon",
        opening="Let me see what arrives in the morning.",
        twist=twists.start_over,
        decision_type="tool_selection",
        plan="The train may win from door to door, so I am pricing it beside the flights "
        "and the hotels.",
        expects="A route under 300 euros",
        rejects=("Search flights only", "Misses the night train"),
        steps=(
            (
                Tool("search_flights", 2_400, {"to": "$"}, {"options": 9}),
                Tool("search_trains", 1_500, {"to": "$"}, {"options": 3}),
                Tool("search_hotels", 1_900, {"city": "$"}, {"options": 21}),
            ),
        ),
        answer="The best way to $ is the 07:25 flight, which lands at 10:05 and costs 184 "
        "euros with a bag. The night train is cheaper but arrives after noon. I am "
        "holding a seat, and a room near the centre, until this evening.",
    ),
    Role(
        agent="support-triage",
        source="worker-3",
        model=HAIKU,
        subjects=("T-48113", "T-48127", "T-48160"),
        prompt="Triage ticket $ and draft a reply",
        opening="I will look up the customer's account.",
        twist=twists.hang,
        decision_type="tool_selection",
        plan="This reads like a known problem, so I am checking the account and the help "
        "centre together.",
        expects="An existing article fits",
        rejects=("Escalate now", "It is probably known"),
        steps=(
            (
                Tool("get_customer", 60, {"ticket": "$"}, {"plan": "team"}),
                Tool(
                    "search_articles",
                    700,
                    {"query": "export stops at 10,000 rows"},
                    {"articles": 3},
                ),
            ),
        ),
        answer="Ticket $ is the known limit on exports from the browser. My draft explains "
        "how to schedule the export instead, which has no limit, and offers to run "
        "the first one for them.",
    ),
    Role(
        agent="docs-indexer",
        source="worker-2",
        model=MINI,
        subjects=("billing", "webhooks", "permissions"),
        prompt="Index the $ section of the docs",
        opening="I will start from the section's front page.",
        twist=twists.loop,
        decision_type="error_recovery",
        plan="The front page has no text of its own, so I am listing the folder and "
        "indexing what is in it.",
        expects="All pages indexed",
        rejects=("Skip the section", "Search would miss it"),
        steps=(
            (Tool("list_pages", 120, {"section": "$"}, {"pages": 17}),),
            (Tool("embed", 1_300, {"section": "$"}, {"chunks": 243}),),
        ),
        answer="The $ section is indexed: 17 pages in 243 chunks. Two pages link to headings"
        " that no longer exist, and I have listed them for the docs team.",
    ),
    Role(
        agent="test-fixer",
        source="laptop",
        model=SONNET,
        subjects=("test_retry_backoff", "test_session_expiry", "test_csv_import"),
        prompt="Find out why $ is flaky",
        opening="I will run it first to see it fail.",
        twist=twists.lose_connection,
        decision_type="file_edit",
        plan="The test reads the real clock, so I am giving it a fake one instead of a "
        "longer sleep.",
        expects="50 passes in a row",
        rejects=("Sleep for longer", "It would still race"),
        steps=(
            (Tool("read_file", 40, {"path": "tests/$.py"}, "88 lines"),),
            (Tool("edit_file", 70, {"path": "tests/$.py"}, "+6 -3"),),
            (Tool("run_tests", 3_200, {"select": "$", "repeat": 50}, "50 passed"),),
        ),
        answer="$ compared two readings of the real clock, and failed whenever a second "
        "ticked over between them. It now uses a fake clock, and has passed fifty "
        "times in a row.",
    ),
    Role(
        agent="translator",
        source="worker-3",
        model=FLASH,
        subjects=("Getting started", "Two-step sign-in", "Sharing"),
        prompt="Translate the guide “$” into German",
        opening="I will draft it, then check the terms.",
        twist=twists.stall,
        decision_type="verification",
        plan="Product terms must match the interface, so I am checking each one against "
        "the glossary.",
        expects="No term differs",
        rejects=("Trust the draft", "Terms drift"),
        steps=(
            (
                Tool(
                    "check_glossary",
                    300,
                    {"guide": "$", "language": "de"},
                    {"terms": 31, "changed": 2},
                ),
            ),
        ),
        answer="Die Anleitung „$“ ist übersetzt. Zwei Begriffe habe ich an das Glossar "
        "angepasst, damit sie mit der Oberfläche übereinstimmen. Die Bildschirmfotos "
        "zeigen noch die englische Fassung.",
    ),
    Role(
        agent="incident-responder",
        source="worker-1",
        model=SONNET,
        subjects=("queue depth", "disk pressure", "login errors"),
        prompt="Investigate the $ alarm",
        opening="I will read the logs around the alarm.",
        twist=twists.overspend,
        decision_type="rollback",
        plan="The trouble starts two minutes after a settings change, so I am reverting "
        "that change first.",
        expects="The alarm clears",
        rejects=("Add capacity", "It hides the cause"),
        steps=(
            (Tool("revert_change", 1_700, {"change": "cfg-7741"}, "Reverted"),),
            (Tool("read_metrics", 800, {"alarm": "$"}, {"state": "ok"}),),
        ),
        answer="The $ alarm has cleared. A settings change had halved the connection pool, "
        "and work backed up behind it. I reverted the change and wrote up the "
        "timeline.",
    ),
    Role(
        agent="price-watcher",
        source="cron-job",
        model=MINI,
        subjects=("standing desks", "monitors", "office chairs"),
        prompt="Check today's prices for $",
        opening="I will ask both suppliers.",
        twist=twists.send_bad_events,
        decision_type="tool_selection",
        plan="The price feeds are fresher than the catalogue pages, so I am reading those.",
        expects="Quotes from today",
        rejects=("Read the catalogue", "It lags by a day"),
        steps=(
            (
                Tool("get_quote", 600, {"product": "$", "supplier": "north"}, {"change": -0.06}),
                Tool("get_quote", 900, {"product": "$", "supplier": "south"}, {"change": 0}),
            ),
        ),
        answer="One supplier has cut $ by six percent, and the other has not moved. That is "
        "the lowest price in ninety days.",
    ),
    Role(
        agent="code-reviewer",
        source="worker-1",
        model=GPT,
        subjects=("the cache rewrite", "the new rate limiter", "the upload queue"),
        prompt="Review the pull request for $",
        opening="I will read the change before I run anything.",
        twist=twists.ask_a_question,
        decision_type="verification",
        plan="The change touches shared state, so I am running the tests, the linter and a"
        " search for other callers at once.",
        expects="No caller breaks",
        rejects=("Read the diff only", "Races do not show"),
        steps=(
            (
                Tool("run_tests", 3_000, {"changed": True}, "212 passed"),
                Tool("lint", 1_100, {"changed": True}, "Clean"),
                Tool("grep", 90, {"pattern": "acquire("}, "7 matches"),
            ),
            (Tool("post_review", 400, {"comments": 2}, "Posted"),),
        ),
        answer="I have two comments on $. The lock is released before the write finishes, so"
        " a second caller can read a half-written entry; moving the release into the "
        "finally block fixes it. The new time-out also needs a test. The rest is "
        "clear and well covered.",
    ),
    Role(
        agent="refund-clerk",
        source="worker-3",
        model=HAIKU,
        subjects=("order 70412", "order 70455", "order 70491"),
        prompt="Refund $, which arrived broken",
        opening="The photos show the damage, so a refund is due.",
        twist=twists.refund_again_and_again,
        twist_lasts=True,
        decision_type="tool_selection",
        plan="The item is out of stock, so I am refunding it instead of sending another.",
        expects="One refund, in full",
        rejects=("Send a replacement", "None is in stock"),
        steps=((Tool("issue_refund", 500, {"for": "$", "usd": 89}, {"status": "paid"}),),),
        answer="I have refunded $ in full, and told the customer to expect it within three days.",
    ),
    Role(
        agent="help-chat",
        source="worker-1",
        model=UNRELIABLE,
        subjects=("my password", "my billing address", "my plan"),
        prompt="How do I change $?",
        opening="Let me find the right article.",
        decision_type="tool_selection",
        plan="The settings moved last month, so I am reading the help centre first.",
        expects="A current article",
        rejects=("Answer from memory", "The menus have changed"),
        steps=((Tool("search_articles", 700, {"query": "change $"}, {"articles": 2}),),),
        answer="Open Settings, then Account. The change takes effect at once.",
    ),
    Role(
        agent="mail-sorter",
        source="worker-2",
        model=UNRELIABLE,
        subjects=("sales", "press", "jobs"),
        prompt="Sort the new mail in the $ inbox",
        opening="I will read what has come since the last pass.",
        decision_type="task_breakdown",
        plan="Most of these are replies, so I am sorting them by thread.",
        expects="Nothing left unsorted",
        rejects=("Sort by sender", "It splits threads"),
        steps=((Tool("label_mail", 400, {"inbox": "$"}, {"labelled": 23}),),),
        answer="I sorted 23 messages in the $ inbox. Two need a reply today.",
    ),
)
