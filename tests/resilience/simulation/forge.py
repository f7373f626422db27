"""A forge in memory, with no branch protection: whatever it is asked to merge, it merges."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from adapters.forges.protocol import ForgeError, ForgeHiccup
from adapters.git.errors import GitHiccup
from adapters.git.remote import Identity
from policy.forge import (
    READY_LABEL,
    Address,
    BranchRules,
    Check,
    CheckState,
    Comment,
    Issue,
    Labelling,
    Mergeability,
    Merged,
    MergeRefused,
    Person,
    Pull,
    Repository,
)
from policy.work_item import Topic, WorkItem
from tests.resilience.simulation.sandbox import FAULT, REPAIRED
from tests.support.world import FAILURE_LOG

NAME, REPOSITORY, BASE = "forge", "acme/app", "main"
US, MAINTAINER = Person("mergewright", is_bot=True, is_us=True), Person("maintainer")
FILES = {
    ".mergewright.toml": '[[commands]]\nname = "tests"\nrun = "check"\n',
    "Jenkinsfile": "check\n",
    "CHANGELOG.md": "Changes\n",
}


@dataclass
class Proposal:
    branch: str
    pull: Pull
    body: str


class Forge:
    """Its methods carry the names of the `Tracker` and `CodeHost` calls that `Client` passes on."""

    def __init__(self, story):
        self._story, self._objects = story, story.objects
        self.branches, self.received = {}, set()
        self.issues, self.labellings, self.proposals = {}, {}, {}
        self.said = defaultdict(list)
        self.ci = {}
        self.by_people = {}
        """The commits that people pushed to a task branch, with the file that each adds."""
        self._versions = Counter()
        self.move(BASE, self._objects.commit(self._objects.tree(FILES), (), "First"))

    def _tell(self, topics, **subject):
        self._versions.update(json.dumps(each) for each in subject.items())
        self._story.send(self._item(topics, **subject))

    def _item(self, topics, **subject):
        issue = self.issues.get(subject.get("issue"))
        may_start = bool(issue and issue.open and Topic.ISSUE in topics)
        return WorkItem(
            forge=NAME,
            delivery=str(self._story.next_id()),
            action="event",
            repository=REPOSITORY,
            topics=topics,
            may_start=may_start,
            **subject,
        )

    def _proposals_from(self, branch, state="open"):
        return [each for each in self.proposals.values() if (each.branch, each.pull.state) == (branch, state)]

    def move(self, branch, commit):
        old = self.branches.get(branch)
        if old == commit:
            return
        merged = [each.pull.head for each in self._proposals_from(branch, "merged")]
        if lost := self._objects.reach(old or commit) - self._objects.reach(*filter(None, [commit, *merged])):
            self._story.violate(
                f"lost commits: {branch} dropped {len(lost & self.by_people.keys())} of a person's"
            )
        self.branches[branch] = commit
        if commit:
            self.received |= self._objects.reach(commit)
            self._run_ci(commit, branch == BASE)
            for proposal in self._proposals_from(branch):
                self._change(proposal.pull.number, head=commit)
        self._tell(Topic.BASE | Topic.PULL, branch=branch)

    def _run_ci(self, commit, is_base=False):
        story, files = self._story, self._objects.files(commit)
        is_red = any(FAULT in text for text in files.values()) or story.by_chance("flaky CI")
        is_red |= story.needs_repair and REPAIRED not in files["CHANGELOG.md"]
        id = f"{commit} {story.next_id()}"

        def report(state):
            self.ci[commit] = Check(id=id, name="ci", state=state, is_job=True)
            self._tell(Topic.CI, commit=commit)

        story.later(story.random.uniform(0, 3), report, CheckState.PENDING)
        verdict = CheckState.FAILED if is_red and not is_base else CheckState.PASSED
        story.later(story.random.uniform(3, 30), report, verdict)

    def _change(self, number, **values):
        self.proposals[number].pull = replace(self.proposals[number].pull, **values)
        self._tell(Topic.PULL, pull=number)

    def _edit(self, number, **values):
        self.issues[number] = replace(self.issues[number], **values)
        self._tell(Topic.ISSUE, issue=number)

    # What people do.

    def open_ready_issue(self, number):
        self.issues[number] = Issue(
            number=number,
            title=f"Write part{number}.txt",
            body="It is missing.",
            author=MAINTAINER,
            open=True,
            labels=frozenset(),
            url=f"https://forge.example/{number}",
        )
        self.labellings[number] = Labelling(id=str(number), actor=MAINTAINER, at=self._story.clock())
        self._edit(number, labels=frozenset([READY_LABEL]))

    def person_pushes(self, branch):
        story, head = self._story, self.branches.get(branch)
        if head is None:
            return
        path, files = f"person{story.next_id()}.txt", self._objects.files(head)
        added = {path: f"{FAULT}\n" if branch != BASE and story.by_chance("faulty push") else "Mine\n"}
        if branch == BASE and story.random.random() < 0.5:
            added["CHANGELOG.md"] = f"{files['CHANGELOG.md']}Theirs {path}\n"
        commit = self._objects.commit(self._objects.tree(files | added), (head,), path)
        if branch != BASE:
            self.by_people[commit] = path
        story.tally["pushes by people"] += 1
        self.move(branch, commit)

    def tempt(self, branch):
        """The worst moment for a person's push: after our last look."""
        if self._story.by_chance("push at the last moment"):
            self.person_pushes(branch)

    # What the controller asks.

    def issue(self, number):
        return self.issues[number]

    def last_labelling(self, conversation, label):
        return self.labellings[conversation.number] if label == READY_LABEL else None

    def can_write(self, person):
        return person == MAINTAINER

    def person(self, who):
        return who

    def comments(self, conversation):
        return list(self.said[conversation])

    def add_comment(self, conversation, body, author=US):
        comment = Comment(id=self._story.next_id(), author=author, body=body, at=self._story.clock())
        self.said[conversation].append(comment)
        self._tell(Topic.COMMENTS, **{conversation.kind: conversation.number})
        return comment

    def edit_comment(self, conversation, comment, body):
        said = self.said[conversation]
        said[:] = [replace(each, body=body) if each.id == comment else each for each in said]

    def delete_comment(self, conversation, comment):
        self._story.tally["repeated comments deleted"] += 1
        self.said[conversation] = [each for each in self.said[conversation] if each.id != comment]

    def add_label(self, conversation, label):
        self._edit(conversation.number, labels=self.issues[conversation.number].labels | {label})

    def remove_label(self, conversation, label):
        self._edit(conversation.number, labels=self.issues[conversation.number].labels - {label})

    def close_issue(self, number):
        if not self._proposals_from(f"ai/issue-{number}", "merged"):
            self._story.violate("an issue was closed before its merge")
        self._edit(number, open=False)

    def poll(self, cursor, watched):
        """Like a real one, it sees CI and branches only where it is told to look."""
        before = json.loads(cursor or "{}")
        subjects = [
            *((Topic.ISSUE | Topic.COMMENTS, "issue", number) for number in self.issues),
            *((Topic.PULL | Topic.REVIEWS | Topic.COMMENTS, "pull", number) for number in self.proposals),
            *((Topic.CI, "commit", commit) for commit in sorted(watched.commits_awaiting_ci)),
            *((Topic.BASE, "branch", branch) for branch in sorted(watched.base_branches)),
        ]
        now, items = {}, []
        for topics, kind, name in subjects:
            key = json.dumps([kind, name])
            now[key] = self._versions[key]
            if before.get(key) != now[key]:
                items.append(self._item(topics, **{kind: name}))
        return items, json.dumps(now)

    def repositories(self):
        return [REPOSITORY]

    def address(self, name, id=None):
        return Address(id=1, name=REPOSITORY, url="https://forge.example", default_branch=BASE)

    def describe(self):
        return Repository(default_branch=BASE, url="https://forge.example", private=True)

    def obstacle_to_delivery(self):
        return None

    def obstacle_to_branch(self, branch):
        return None

    def rules(self, branch):
        return BranchRules()

    def find_pull(self, branch):
        return next((each.pull for each in self._proposals_from(branch)), None)

    def pull(self, number):
        return self.proposals[number].pull

    def open_pull(self, *, branch, base, title, body, draft):
        head, number = self.branches.get(branch), self._story.next_id()
        if head is None or self.find_pull(branch):
            raise ForgeError("The branch is missing, or has an open pull request.")
        if earlier := sum(each.branch == branch for each in self.proposals.values()):
            self._story.judge_another_pull(int(branch.rpartition("-")[2]), earlier)
        pull = Pull(
            number=number, url="", state="open", draft=draft, head=head, mergeability=Mergeability.CLEAN
        )
        self.proposals[number] = Proposal(branch, pull, body)
        self._change(number)
        return pull

    def close_pull(self, number):
        self._story.tally["extra pull requests closed"] += 1
        self._change(number, state="closed")

    def checks(self, commit, pull=None):
        return [self.ci[commit]] if commit in self.ci else []

    def rerun(self, checks):
        for check in checks:
            self._run_ci(check.id.split()[0])
        return True

    def merge(self, number, *, head, method, title, message, queue):
        self.tempt(self.proposals[number].branch)
        pull, base = self.pull(number), self.branches[BASE]
        if pull.state != "open":
            return MergeRefused("other", "It is not open.")
        if not self.is_pinned_at(pull, head):
            return MergeRefused("head_moved", "The head has moved.")
        merge = self._objects.merge(base, pull.head)
        if merge.conflicts:
            return MergeRefused("conflict", "It has conflicts.")
        self._story.judge_merge(pull.head, self._objects.merge_base(base, pull.head))
        landed = self._objects.commit(merge.tree, (base,), title)
        self._change(number, state="merged", merge_commit=landed)
        self.move(BASE, landed)
        return Merged(landed)

    def is_pinned_at(self, pull, head):
        return pull.head == head

    def _nothing(self, *_, **__):
        return ()

    def pull_body(self, number):
        return self.proposals[number].body

    edits = open_blockers = reviews = review_threads = edit_pull = show_check = _nothing


class Client:
    """One worker's way to the forge: slow, and failing before or after the forge has acted."""

    max_body = 65_000

    def __init__(self, worker):
        self._worker, self._story = worker, worker.story

    def __getattr__(self, name):
        method = getattr(self._story.forge, name)
        return lambda *given, **named: self._call(lambda forge: method(*given, **named), ForgeHiccup)

    async def git(self, act):
        return await self._call(act, GitHiccup)

    async def _call(self, act, hiccup):
        await self._worker.takes(0.3)
        if self._story.by_chance("5xx"):
            raise hiccup("502")
        if self._story.by_chance("rate limit"):
            raise ForgeHiccup("Slow down.", retry_after=30)
        result = act(self._story.forge)
        await self._worker.takes(0.1)
        if self._story.by_chance("lost reply"):
            raise hiccup("The connection broke.")
        return result

    def tracker(self, repository):
        return self

    code_host = tracker

    async def remote(self):
        return self

    async def identity(self):
        return Identity("Mergewright", "mergewright@example.com")

    async def log(self, check):
        yield FAILURE_LOG.encode()

    def pull_reference(self, number):
        return f"#{number}"

    def secrets(self):
        return []
