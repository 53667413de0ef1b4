from playwright.sync_api import expect

from tests.outputs.notify.receiver import Receiver
from tests.outputs.otlp.test_export import status
from tests.support import event


def test_runs_that_the_export_gave_up_show_and_can_be_sent_again(start_hub, page):
    with Receiver(lambda request: 400 if request.body else 200) as collector:
        hub = start_hub("--otlp-export", collector.url)
        hub.send([event("run_end")])
        status(hub, givenUpRuns=1)
        page.goto(f"{hub.url}/usage")
        notice = page.locator(".export-state")
        expect(notice).to_contain_text("It may lack 1 run, whole or in part: answered 400")
        collector.answer = lambda request: 200
        notice.get_by_role("button", name="Send again").click()
        status(hub, state="ok", exportedRuns=1)
        expect(notice).not_to_contain_text("It may lack")
        page.goto("about:blank")
