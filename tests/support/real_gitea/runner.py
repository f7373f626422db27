"""Stands in for an Actions runner: it speaks the runner's protocol, and reports what a test tells it to."""

import base64
import re
from datetime import UTC, datetime

LABEL = "ubuntu-latest"
_RESULTS = {"passed": "SUCCESS", "failed": "FAILURE", "cancelled": "CANCELLED", "skipped": "SKIPPED"}


class Runner:
    def __init__(self, client, url):
        self._client = client
        self._service = f"{url}/api/actions/runner.v1.RunnerService"
        self._headers = {}
        self._tasks = []
        self._finished = []

    async def register(self, token):
        runner = (await self._call("Register", name="stand-in", token=token, version="1", labels=[LABEL]))[
            "runner"
        ]
        self._headers = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}

    async def tasks(self, commit, name):
        """The unfinished jobs for a commit that go by this name, or that report a status of this name."""
        while task := (await self._call("FetchTask")).get("task"):
            self._tasks.append(task)
        return [task for task in self._tasks if _commit(task) == commit and name in _names(task)]

    def finished_contexts(self, commit, name):
        return [
            _names(task)[1] for task in self._finished if _commit(task) == commit and name in _names(task)
        ]

    async def finish(self, task, state, log):
        self._tasks.remove(task)
        self._finished.append(task)
        now = datetime.now(UTC).isoformat()
        rows = [{"time": now, "content": line} for line in log.splitlines() or [""]]
        await self._call("UpdateLog", taskId=task["id"], index=0, rows=rows, noMore=True)
        outcome = {"result": f"RESULT_{_RESULTS[state]}", "startedAt": now, "stoppedAt": now}
        steps = [{"id": 0, "logIndex": 0, "logLength": len(rows), **outcome}]
        await self._call("UpdateTask", state={"id": task["id"], "steps": steps, **outcome})

    async def _call(self, method, **body):
        response = await self._client.post(f"{self._service}/{method}", json=body, headers=self._headers)
        assert response.is_success, response.text
        return response.json()


def _commit(task):
    pull = task["context"]["event"].get("pull_request")
    return pull["head"]["sha"] if pull else task["context"]["sha"]


def _names(task):
    workflow = re.search(r"^name: (.*)", base64.b64decode(task["workflowPayload"]).decode(), re.MULTILINE)
    job, event = task["context"]["job"], task["context"]["event_name"]
    return job, f"{workflow[1] if workflow else ''} / {job} ({event})".strip()
