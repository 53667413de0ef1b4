import pytest

from hub.engine import records
from hub.engine.alerts import store
from hub.wire.alerts import Matchers, NewSilence
from tests.engine.alerts.fleet import OVERLOADED, Fleet
from tests.engine.bench import HOUR, MINUTE, SECOND, packed, rule
from tests.support import event, tool_end, tool_start


@pytest.fixture
def fleet():
    return Fleet()


def outage(fleet, runs=3, gap=SECOND, agents=1):
    names = []
    for n in range(runs):
        names.append(fleet.work(error=OVERLOADED, fatal=True, agent=f"agent{n % agents}"))
        fleet.advance(gap)
    return names


def delete(fleet, *run_ids):
    runs = [run.summary for run in fleet.runs.values() if run.summary.run_id in run_ids]
    fleet.apply(records.DeleteRuns([records.RunName(r.id, r.source, r.run_id) for r in runs]))


def test_an_outage_is_one_incident_that_ends_by_itself(fleet):
    outage(fleet, 200, gap=1200, agents=6)
    (incident,) = fleet.firing()
    assert incident.message == "gpt-4o: 529 overloaded (request 0). 200 runs of 6 agents in 4 min."
    assert (incident.kind, incident.model, incident.provider) == ("run_failed", "gpt-4o", "openai")
    assert {alert.incident_id for alert in fleet.announced} == {incident.id}
    assert [alert.kind for alert in fleet.announced].count("error_rate") == 1
    assert fleet.announced[0].message == "agent0 failed calling gpt-4o: 529 overloaded (request 0)"
    fleet.restart()
    for _ in range(3):
        # A call that works learns the dated name.
        fleet.send(
            event("llm_start", "good", model="gpt-4o"), event("llm_end", "good", model="gpt-4o-08")
        )
    fleet.restart()
    fleet.advance(MINUTE - 1201)
    assert len(fleet.firing()) == 1
    fleet.advance(1)
    assert {alert.resolution for alert in fleet.announced[201:]} == {"recovered"}
    assert (fleet.firing(), fleet.incidents[incident.id].alerts) == ([], 201)
    # The window is still full of the outage, which is no reason to fire again.
    fleet.work(error="a hiccup")
    assert len(fleet.announced) == 402


@pytest.mark.parametrize(
    ("then", "recovers"),
    [
        ([{}, {}, {}], True),
        ([{}, {}], False),
        ([{}, {}, {"error": "another"}, {}], False),
        ([{}, {}, {}, {"error": "another"}], True),
        ([{}, {}, {}, {"error": OVERLOADED}], False),
        ([{}, {}, {"error": "cancelled"}, {}], True),
        ([{"model": "claude"}] * 3, False),
        ([{"tool": "gpt-4o"}] * 3, False),
    ],
)
def test_recovery_takes_three_successes_in_a_row_since_the_error(fleet, then, recovers):
    outage(fleet)
    for options in then:
        fleet.work(**options)
    fleet.advance(10 * MINUTE)
    assert (fleet.firing() == []) is recovers


def test_recover_after_can_be_set():
    fleet = Fleet(rules=(rule("run_failed", recover_after=5 * SECOND),))
    outage(fleet, gap=0)
    for _ in range(3):
        fleet.work()
    fleet.advance(5 * SECOND)
    assert fleet.firing() == []


def test_an_unrelated_failure_is_never_hidden(fleet):
    outage(fleet)
    fleet.work(error="500 overloaded (request 9)", fatal=True)
    fleet.work(model="claude", error="529 overloaded (request 9)", fatal=True)
    fleet.work(error=OVERLOADED, fatal="KeyError: 'price'")
    fleet.work(tool="deploy", error="Command failed:\nfatal: no upstream", fatal=True)
    assert fleet.titles() == [
        "gpt-4o: 529 overloaded (request 0)",
        "gpt-4o: 500 overloaded (request 9)",
        "claude: 529 overloaded (request 9)",
        "KeyError: 'price'",
        "deploy: fatal: no upstream",
    ]
    alone = fleet.firing()[-1]
    assert (alone.message, alone.link) == (fleet.announced[-1].message, fleet.announced[-1].link)


def test_an_error_that_is_passed_on_keeps_its_cause(fleet):
    fleet.work(error="529 overloaded", fatal=True)
    fleet.work(error="529 overloaded", fatal="RetryError: gave up: 529 overloaded")
    fleet.work(error=True, fatal="529 overloaded")
    fleet.send(
        event("llm_start", "cut", model="gpt-4o"),
        event("error.fatal", "cut", error="529 overloaded"),
    )
    child = {"agent": "helper", "parentRunId": "parent"}
    fleet.send(
        tool_start(name="delegate", run="parent"),
        event("llm_start", "child", child, model="gpt-4o"),
        event("llm_end", "child", error="529 overloaded"),
        event("error.fatal", "child", error="529 overloaded"),
        tool_end(run="parent", error="529 overloaded"),
        event("error.fatal", "parent", error="529 overloaded"),
    )
    assert [(each.title, each.runs) for each in fleet.firing()] == [("gpt-4o: 529 overloaded", 6)]


def test_the_reason_may_be_in_the_middle_of_a_long_error(fleet):
    noise = "compiling another file\n" * 60
    fleet.work(tool="build", error=f"{noise}error: the disk is full\n{noise}", fatal=True)
    assert fleet.titles() == ["build: error: the disk is full"]


def test_other_kinds_group_by_tool_model_or_agent_and_waits_never(fleet):
    for n in range(4):
        meta = {"agent": f"agent{n % 2}", "concurrent": True}
        fleet.send(
            tool_start(run=f"slow{n}", meta=meta),
            tool_start("c2", run=f"slow{n}"),
            event("llm_start", f"stalled{n}", meta, model="gpt-4o"),
            event("wait_start", f"waiting{n}", meta),
            event("run_end", f"failed{n}", meta, status="failed"),
        )
    fleet.advance(6 * MINUTE)
    assert [(each.kind, each.alerts, each.runs) for each in fleet.firing()] == [
        *[("run_failed", 2, 2)] * 2,
        *[("input_needed", 1, 1)] * 4,
        ("tool_slow", 8, 4),
        ("llm_stalled", 4, 4),
    ]
    assert fleet.titles()[-2:] == ["search is slow", "gpt-4o has stalled"]


def test_spending_groups_by_spender():
    fleet = Fleet(rules=(rule("spend_exceeded", cost_usd=1, by="label:customer"),))
    for name in "ab":
        meta = {"labels": {"customer": name}}
        fleet.send(event("llm_start", name, meta), event("llm_end", name, costUsd=2))
    assert [title.split()[0] for title in fleet.titles()] == ["customer=a", "customer=b"]


def test_acknowledging_covers_later_alerts_but_not_the_next_incident(fleet):
    outage(fleet)
    fleet.apply(records.AcknowledgeIncident(fleet.firing()[0].id, "ada"))
    fleet.restart()
    outage(fleet)
    assert [f.alert.acknowledged_by for f in fleet.engine.state.firing.values()] == ["ada"] * 6
    assert fleet.firing()[0].acknowledged_by == "ada"
    fleet.advance(HOUR)
    outage(fleet)
    assert (fleet.firing()[0].acknowledged_by, fleet.announced[-1].acknowledged_by) == (None, None)


def test_acknowledging_its_only_alert_covers_no_later_one(fleet):
    outage(fleet, 1)
    fleet.apply(records.Acknowledge(fleet.announced[0].id, "ada"))
    assert fleet.firing()[0].acknowledged_by == "ada"
    outage(fleet, 1)
    assert (fleet.firing()[0].acknowledged_by, fleet.announced[-1].acknowledged_by) == (None, None)


def test_an_incident_can_be_silenced_alone(fleet):
    outage(fleet)
    fleet.apply(
        records.AddSilence("s", NewSilence(Matchers(incident_id=fleet.firing()[0].id), HOUR))
    )
    outage(fleet)
    fleet.work(fatal="disk full")
    assert [each.silenced for each in fleet.firing()] == [True, False]
    assert len(fleet.announced) == 4


def test_no_text_of_a_deleted_run_stays_in_the_state(fleet):
    runs = [fleet.work(error="no row {n} for walrus", fatal=True) for _ in range(20)]
    delete(fleet, runs[0])
    assert fleet.titles() == ["gpt-4o: no row 1 for walrus"]
    delete(fleet, *runs)
    assert fleet.titles() == ["gpt-4o is failing"]
    assert b"walrus" not in packed(fleet.engine.checkpoint())


def test_a_flood_of_one_failure_pushes_out_no_other(fleet, monkeypatch):
    monkeypatch.setattr(store, "_MAX_ALERTS_A_KIND", 10)
    fleet.work(fatal="disk full")
    outage(fleet, 15)
    assert [(each.alerts, each.firing) for each in fleet.firing()] == [(1, 1), (15, 9)]


def test_distinct_errors_take_bounded_state(fleet, monkeypatch):
    monkeypatch.setattr(store, "_MAX_ALERTS_A_KIND", 10)
    for n in range(100):
        word = "".join(chr(ord("g") + int(digit)) for digit in str(n))
        fleet.work(error=f"no {word}", fatal=True)
    state = fleet.engine.state
    assert len(fleet.incidents) >= 100
    assert len(state.incidents) <= 11
    assert [len(rate.errors) for rate in state.rule_state["error_rate"].rates.values()] == [8]
