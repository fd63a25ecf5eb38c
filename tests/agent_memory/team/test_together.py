"""An end-to-end test: three members at the command line, and two servers on one database."""

import time

import pytest

from tests.agent_memory.team.machines import Machine
from tests.agent_memory.team.processes import ServerProcess
from tests.support import Conversation

CODE = "def settle(amount):\n    total = amount * 100\n    return round(total)\n"


@pytest.mark.postgres
def test_what_one_member_learns_and_begins_reaches_the_others(server_home, postgres_url, tmp_path):
    url = postgres_url
    operator, ana, ben, cy = (Machine(tmp_path / name) for name in ("operator", "ana", "ben", "cy"))
    with ServerProcess(server_home, url) as one, ServerProcess(server_home, url) as other:
        for machine, name, server in [(ana, "ana", one), (ben, "ben", other), (cy, "cy", other)]:
            key = operator.run_json("team", "key", "create", name, "--database-url", url)["key"]
            machine.run("team", "join", server.url, "--api-key", key)
        shop, bens_shop = (each.repository({"billing.py": CODE}) for each in (ana, ben))
        shared = Conversation(ana.home, "shared", shop).say("why do refunds retry?", "A timeout.")
        unshared = Conversation(ana.home, "unshared", ana.clone("diary")).say("refunds bore me")
        ana.run("memory", "edit", "cents.md", "--from", "-", stdin="It takes euros.", cwd=shop)
        ana.run("code", "anchor", "settle", "--attach", "cents.md", cwd=shop)
        ana.run("team", "share", shop)
        task = ana.run_json("work", "create_task", "--title", "Refunds", cwd=shop)["task"]["id"]
        ana.run("work", "claim_task", task, "--lease-seconds", 1, cwd=shop)
        one.kill()  # Ana's machine can no longer reach the team

        [hit] = cy.run_json("search", "refunds", "--mode", "keyword")["hits"]
        assert (hit["session"], hit["author"]) == (shared.name, "ana")
        replayed = cy.run_json("replay", shared.name)["turns"]
        assert [turn["text"] for turn in replayed] == ["why do refunds retry?", "A timeout."]
        hidden, absent = (cy.run("replay", id, check=False) for id in (unshared.name, "none"))
        assert hidden.returncode == 1
        assert hidden.stderr.replace(unshared.name, "none") == absent.stderr

        [known] = ben.run_json("code", "recall", "settle", cwd=bens_shop)["knowledge"]
        assert known["summary"] == "It takes euros."
        # Reading needs no share, but claiming a task does.
        ben.run("team", "share", bens_shop)
        cy.run("team", "share", cy.clone())
        time.sleep(1)
        assert ben.run_json("work", "resume_work", cwd=bens_shop)["task"]["id"] == task
        assert (
            ben.run_json("work", "claim_task", task, cwd=bens_shop)["task"]["lease"]["owner"]
            == "ben"
        )
        conflict = cy.run_json("work", "claim_task", task, check=False)["error"]
        assert (conflict["code"], conflict["owner"]) == ("lease_conflict", "ben")
        offline = ana.run_json("work", "claim_task", task, cwd=shop, check=False)
        assert offline["error"]["code"] == "team_unreachable"
