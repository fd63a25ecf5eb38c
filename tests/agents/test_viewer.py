"""A real agent's turns arrive in an open page of the viewer, captured by its hooks alone."""

import pytest
from playwright.sync_api import expect

from benchmarks.browser import CHROMIUM, NO_CHROMIUM, chromium
from tests.agents.checks import with_agents
from tests.agents.drivers import ClaudeCode, Codex
from tests.agents.machine import HANG_SECONDS

pytestmark = pytest.mark.skipif(not CHROMIUM, reason=NO_CHROMIUM)

FIRST_PROMPT = "Look at src/__init__.py and **/*.ts"
COMMAND = "cat <<EOF | tr a-z A-Z\ntimeout: none\nEOF"


@pytest.fixture
def page(machine, site, tmp_path):
    """A signed-in page, which shows the list of sessions."""
    expect.set_options(timeout=HANG_SECONDS * 1000 / 3)
    with chromium(tmp_path) as browser:
        page = browser.new_page()
        page.goto(site.link())
        yield page


@with_agents(ClaudeCode, Codex)
def test_a_session_and_then_its_next_turns_appear_without_a_reload(agent, machine, page):
    agent.set_up()
    expect(page.get_by_text("Nothing is captured yet")).to_be_visible()
    first = agent.ask(FIRST_PROMPT)
    page.locator(".row").click()
    expect(page.locator("article .prose")).to_have_text([FIRST_PROMPT, first.answer])

    session = machine.wait_for_session(first)["native_id"]
    second = agent.ask("Shout.", agent.shell(COMMAND), options=agent.allow_shell, session=session)
    expect(page.locator("article .prose")).to_have_text(
        [FIRST_PROMPT, first.answer, "Shout.", second.answer]
    )
    page.locator(".tool_call summary b").click()
    expect(page.locator(".tool_call pre").first).to_contain_text("cat <<EOF | tr a-z A-Z")
    expect(page.locator(".tool_call .output")).to_contain_text("TIMEOUT: NONE")
