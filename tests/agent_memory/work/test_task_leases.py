"""The guarantees of leases, under contention and against a model."""

import multiprocessing
import random
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import pytest

from agent_memory.core.errors import UserError
from agent_memory.work import tables
from tests.tasks_fixture import LEASE_SECONDS, TaskStore

CLAIMERS = 8


def claim_each(number, ids, barrier, outcomes):
    """Claim each task at the same moment as the other processes, as a terminal or a session."""
    worker = TaskStore().worker(f"codex:{number}" if number % 2 else None, f"person-{number // 4}")
    for id in ids:
        barrier.wait(60)
        try:
            outcomes.put((id, worker("claim_task", id)["task"]["epoch"]))
        except UserError as error:
            outcomes.put((id, error.code))


def test_of_eight_processes_that_claim_at_once_exactly_one_wins(task_store, person):
    ids = [person.create() for _ in range(12)]
    task_store.store.knowledge.close()
    forking = multiprocessing.get_context("fork")
    barrier = forking.Barrier(CLAIMERS)
    outcomes = forking.Queue()
    claimers = [
        forking.Process(target=claim_each, args=(number, ids, barrier, outcomes))
        for number in range(CLAIMERS)
    ]
    for claimer in claimers:
        claimer.start()
    seen = Counter(outcomes.get(timeout=60) for _ in range(CLAIMERS * len(ids)))
    for claimer in claimers:
        claimer.join()
    assert [(seen[id, 1], seen[id, "lease_conflict"]) for id in ids] == [(1, CLAIMERS - 1)] * len(
        ids
    )


@dataclass
class Model:
    """One task, as the rules say that it should be."""

    holder: object = None
    expires_at: int = 0
    epoch: int = 0
    version: int = 1
    goal: str = ""
    known_versions: dict = field(default_factory=dict)  # by each who claimed and has not released

    def refusal(self, worker, action, request, now):
        """Return the code with which the rules should refuse a request, or None."""
        is_own = self.holder is worker
        is_live = self.holder is not None and now < self.expires_at
        if request.get("epoch", self.epoch) != self.epoch or (is_live and not is_own):
            return "lease_conflict"
        if action != "claim_task":
            if "epoch" in request and self.epoch and not is_live:
                return "lease_conflict"
            if not is_own and (
                worker in self.known_versions or (self.holder and action == "heartbeat")
            ):
                return "lease_conflict"
        is_filled = is_own and action in ("update_plan", "release_task")
        expected = self.known_versions[worker] if is_filled else self.version
        if request.get("version", expected) != self.version:
            return "version_conflict"
        needs_a_lease = action in ("heartbeat", "release_task")
        return "illegal_transition" if needs_a_lease and not self.holder else None

    def apply(self, worker, action, request, now):
        if action == "claim_task":
            self.epoch += self.holder is None or now >= self.expires_at
            self.holder = worker
        self.version += action != "heartbeat"
        self.goal = request.get("goal", self.goal)
        if action == "release_task":
            self.holder = None
            self.known_versions.pop(worker, None)
        elif self.holder is worker:
            self.expires_at = now + 1000 * LEASE_SECONDS
            if action != "heartbeat":
                self.known_versions[worker] = self.version


class Crash(BaseException):
    """Stands for the death of the process in the middle of a write."""


class Simulation:
    """Random writes by holders, former holders and others, with numbers that may be stale."""

    def __init__(self, task_store, seed):
        self.task_store = task_store
        self.chance = random.Random(seed)
        self.model = Model()
        sessions = [("claude-code:a", "ana"), ("codex:b", "ana"), ("codex:b", "ben")]
        self.workers = [task_store.worker(*each) for each in sessions]
        self.id = self.workers[0].create()
        self.fences = {worker: {} for worker in self.workers}  # what each was last told
        self.acknowledged = []
        self.seen = Counter()

    def step(self, number):
        """Move the clock, then retry an earlier write or make a new one."""
        self.task_store.wait(self.chance.choice([0, 0, 0, 1, 100, LEASE_SECONDS]))
        if self.chance.random() < 0.1:  # the next call comes in the very millisecond of the expiry
            self.task_store.now = max(self.task_store.now, self.model.expires_at - 1)
        if self.acknowledged and self.chance.random() < 0.1:
            worker, action, request, first = self.chance.choice(self.acknowledged)
            assert worker(action, self.id, **request) == first
            other = request | {"version": 2**30}
            with pytest.raises(UserError, match="another request"):
                worker(action, self.id, **other)
            self.seen["retry"] += 1
            return
        worker = self.chance.choice([*self.workers, self.model.holder or self.workers[0]])
        action, request = self.random_request(worker, number)
        if action != "heartbeat" and self.chance.random() < 0.1:
            self.crash_during(worker, action, request)
        self.send(worker, action, request)

    def random_request(self, worker, number):
        request = {"idempotency_key": str(number)}
        actions = ["claim_task", "heartbeat", "update_plan", "release_task"]
        [action] = self.chance.choices(actions, [3, 2, 5, 2])
        stale = [{"version": self.model.version - 1}, {"epoch": max(0, self.model.epoch - 1)}]
        current = {"epoch": self.model.epoch}  # which any brief gives away
        request |= self.chance.choice([{}, {}, {}, self.fences[worker], current, *stale])
        return action, request | ({"goal": f"write {number}"} if action == "update_plan" else {})

    def crash_during(self, worker, action, request):
        def crash(*_):
            self.seen["crash"] += 1
            raise Crash

        with pytest.MonkeyPatch.context() as patch, suppress(Crash, UserError):
            patch.setattr(tables, "add_event", crash)  # once the task itself has been written
            worker(action, self.id, **request)
        self.task_store.store.knowledge.close()

    def send(self, worker, action, request):
        """Make a write, and check its outcome against the model."""
        refusal = self.model.refusal(worker, action, request, self.task_store.now + 1)
        self.seen[refusal] += 1
        if refusal:
            with pytest.raises(UserError) as error:
                worker(action, self.id, **request)
            assert error.value.code == refusal
            return
        result = worker(action, self.id, **request)
        self.model.apply(worker, action, request, self.task_store.now)
        self.acknowledged.append((worker, action, request, result))
        self.fences[worker] = {name: result["task"][name] for name in ("epoch", "version")}


@pytest.mark.parametrize("seed", range(3))
def test_no_stale_write_is_accepted_and_no_acknowledged_one_is_lost(task_store, person, seed):
    run = Simulation(task_store, seed)
    model = run.model
    for number in range(250):
        run.step(number)
        [task] = person("list_tasks")["tasks"]
        assert (task["epoch"], task["version"], task["goal"]) == (
            model.epoch,
            model.version,
            model.goal,
        )
    events = person("show_task", run.id)["events"]
    changes = [event["version"] for event in events if event["action"] != "revive_lease"]
    assert changes == list(range(1, model.version + 1))
    run.seen.update(event["action"] for event in events)
    paths = ("retry", "crash", "lease_conflict", "version_conflict", "take_over", "revive_lease")
    assert all(run.seen[each] for each in paths), run.seen
