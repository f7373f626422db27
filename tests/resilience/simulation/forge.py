"""A forge in memory, with no branch protection: whatever it is asked to merge, it merges."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from adapters.forges.protocol import Forbidden, ForgeError, NotFound
from policy.model.events import ForgeEvent, Topic
from policy.model.forge import (
    READY_LABEL,
    Address,
    BranchRules,
    Check,
    CheckState,
    Comment,
    Issue,
    LabelEvent,
    Mergeability,
    Merged,
    MergeRefused,
    Person,
    Pull,
    Repository,
)
from tests.resilience.simulation.sandbox import FAULT, HOPELESS, PARTS, REPAIRED

NAME, REPOSITORY, BASE = "forge", "acme/app", "main"
STRANGER = Person("stranger", id=900)
US, MAINTAINER = Person("mergewright", is_bot=True, is_us=True), Person("maintainer", id=1)
REPOSITORY_ID = 1
LOCKED, ARCHIVED = "It is locked.", "The repository is archived."
FILES = {
    ".mergewright.toml": '[[commands]]\nname = "tests"\nrun = "check"\n',
    ".gitea/workflows/ci.yml": "on: push\njobs:\n  ci:\n    steps:\n      - run: check\n",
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
        self.name, self.base, self.accounts = (
            REPOSITORY,
            BASE,
            {each.id: each for each in (MAINTAINER, STRANGER)},
        )
        self.locked, self.is_archived, self.is_down = set(), False, False
        self.purged = set()
        """The commits that were taken out of the base for a file's sake."""
        self.branches, self.received = {}, set()
        self.issues, self.labellings, self.proposals = {}, {}, {}
        self.said = defaultdict(list)
        self.ci, self._newest_attempt = {}, {}
        self.by_people = {}
        """The commits that people pushed to a task branch, with the file that each adds."""
        self._versions = Counter()
        story.forge = self
        self.move(BASE, self._objects.commit(self._objects.tree(FILES), (), "First"))

    def _tell(self, topics, **subject):
        self._versions.update(json.dumps(each) for each in subject.items())
        self._story.send(self._item(topics, **subject))

    def _item(self, topics, **subject):
        issue = self.issues.get(subject.get("issue"))
        may_start = bool(issue and issue.open and Topic.ISSUE in topics)
        return ForgeEvent(
            forge=NAME,
            delivery=str(self._story.next_id()),
            action="event",
            repository=self.name,
            repository_id=REPOSITORY_ID,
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
        lost = self._objects.reach(old or commit) - self._objects.reach(*filter(None, [commit, *merged]))
        if lost & self.by_people.keys() or (lost and not self.purged):
            self._story.violate(
                f"lost commits: {branch} dropped {len(lost & self.by_people.keys())} of a person's"
            )
        self._set(branch, commit)

    def _set(self, branch, commit):
        self.branches[branch] = commit
        if commit:
            self.received |= self._objects.reach(commit)
            self._run_ci(commit, branch == self.base or branch.endswith(".x"))
            for proposal in self._proposals_from(branch):
                self._change(proposal.pull.number, head=commit)
        self._tell(Topic.BASE | Topic.PULL, branch=branch)

    def _run_ci(self, commit, is_base=False):
        story, files = self._story, self._objects.files(commit)
        is_red = any(FAULT in text for text in files.values()) or story.by_chance("flaky CI")
        is_red |= story.needs_repair and REPAIRED not in files["CHANGELOG.md"]
        id = self._newest_attempt[commit] = f"{commit} {story.next_id()}"

        def report(state):
            if self._newest_attempt[commit] != id:
                return  # A forge shows a job's newest attempt, whichever ends last.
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

    def open_ready_issue(self, number, author=MAINTAINER):
        self.issues[number] = Issue(
            number=number,
            title=f"Write part{number}.txt",
            body="It is missing.",
            author=author,
            open=True,
            labels=frozenset(),
            url=f"https://forge.example/{number}",
        )
        self.labellings[number] = LabelEvent(id=str(number), actor=MAINTAINER, at=self._story.clock())
        self._edit(number, labels=frozenset([READY_LABEL]))

    def person_pushes(self, branch=None, path=None):
        branch = branch or self.base
        story, head = self._story, self.branches.get(branch)
        if head is None:
            return
        path, files = path or f"person{story.next_id()}.txt", self._objects.files(head)
        added = {path: f"{FAULT}\n" if branch != self.base and story.by_chance("faulty push") else "Mine\n"}
        if branch == self.base and story.random.random() < 0.5:
            added["CHANGELOG.md"] = f"{files['CHANGELOG.md']}Theirs {path}\n"
        commit = self._objects.commit(self._objects.tree(files | added), (head,), path)
        if branch != self.base:
            self.by_people[commit] = path
        story.tally["pushes by people"] += 1
        self.move(branch, commit)

    def purge(self, path):
        """Rewrites the base as if the file had never been there."""

        def without(commit):
            files = self._objects.files(commit)
            if path not in files:
                return commit
            self.purged.add(commit)
            tree = self._objects.tree({name: text for name, text in files.items() if name != path})
            return self._objects.commit(tree, (without(*self._objects.commits[commit][1]),), commit)

        self._set(self.base, without(self.branches[self.base]))

    def rename(self, name):
        self.name = name

    def rename_base(self, name):
        old, self.base = self.base, name
        self.branches[name] = self.branches.pop(old)
        self._tell(Topic.BASE | Topic.PULL, branch=old)
        for number, proposal in self.proposals.items():
            if proposal.pull.state == "open":
                self._change(number, base=name)

    def tempt(self, branch):
        """The worst moment for a person's push: after our last look."""
        if self._story.by_chance("push at the last moment"):
            self.person_pushes(branch)

    # What the controller asks.

    def look_at(self, branch):
        if branch == self.base:
            self._story.note_look(is_before_the_purge=not self.purged)
        return self.branches.get(branch)

    def take_push(self, branch, commit):
        if commit and commit != self.branches.get(branch):
            self._story.judge_publishing(commit, "push")
            if HOPELESS in self._objects.files(commit).values():
                self._story.violate("a candidate that was given up was pushed")
        self.move(branch, commit)

    def issue(self, number):
        return self.issues[number]

    def last_label_event(self, conversation, label):
        return self.labellings[conversation.number] if label == READY_LABEL else None

    def closing_pulls(self, number):
        return []

    def can_write(self, person):
        return person.id == MAINTAINER.id

    def can_merge(self, person, branch):
        return self.can_write(person)

    can_push = can_merge

    def person(self, who):
        accounts = self.accounts.values()
        return next(
            (each for each in accounts if (each.id == who.id if who.id else each.login == who.login)), None
        )

    def comments(self, conversation):
        return [
            replace(each, author=self.accounts[each.author.id]) if each.author.id else each
            for each in self.said[conversation]
        ]

    def _need_unlocked(self, conversation):
        if conversation in self.locked:
            raise Forbidden(LOCKED)

    def add_comment(self, conversation, body, author=US):
        if author.is_us:
            self._need_unlocked(conversation)
        comment = Comment(id=self._story.next_id(), author=author, body=body, at=self._story.clock())
        self.said[conversation].append(comment)
        self._tell(Topic.COMMENTS, **{conversation.kind: conversation.number})
        return comment

    def edit_comment(self, conversation, comment, body):
        self._need_unlocked(conversation)
        said = self.said[conversation]
        said[:] = [replace(each, body=body) if each.id == comment else each for each in said]

    def delete_comment(self, conversation, comment):
        self._story.tally["repeated comments deleted"] += 1
        self.said[conversation] = [each for each in self.said[conversation] if each.id != comment]

    def add_reaction(self, conversation, comment):
        self._story.tally["commands acknowledged"] += 1

    def add_label(self, conversation, label):
        self._relabel(conversation, lambda labels: labels | {label})

    def remove_label(self, conversation, label):
        self._relabel(conversation, lambda labels: labels - {label})

    def _relabel(self, conversation, change):
        read, write = (self.issue, self._edit) if conversation.kind == "issue" else (self.pull, self._change)
        write(conversation.number, labels=change(read(conversation.number).labels))

    def close_issue(self, number):
        merged = {each.branch for each in self.proposals.values() if each.pull.state == "merged"}
        own = [each for each in merged if re.fullmatch(rf"ai/issue-{number}(-part-.*)?", each)]
        if len(own) < (len(PARTS) if self._story.is_split else 1):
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
        return [self.name]

    def address(self, name, id=None):
        if id is None and name != self.name:
            raise NotFound(f"There is no {name}.")
        return Address(
            id=REPOSITORY_ID, name=self.name, url="https://forge.example", default_branch=self.base
        )

    def describe(self):
        return Repository(default_branch=self.base, url="https://forge.example", private=True)

    def why_cannot_publish(self):
        return None

    def why_cannot_push(self, branch):
        return None

    def rules(self, branch):
        return BranchRules(up_to_date=self._story.wants_up_to_date)

    def find_pull(self, branch):
        return next((each.pull for each in self._proposals_from(branch)), None)

    def pull(self, number):
        return self.proposals[number].pull

    def open_pull(self, *, branch, base, title, body, draft):
        head, number = self.branches.get(branch), self._story.next_id()
        if head is None or not self.branches.get(base) or self.find_pull(branch):
            raise ForgeError("The branch is missing, or has an open pull request.")
        if earlier := sum(each.branch == branch for each in self.proposals.values()):
            self._story.judge_another_pull(int(re.search(r"issue-(\d+)", branch)[1]), earlier)
        pull = Pull(
            number=number,
            url="",
            state="open",
            draft=draft,
            head=head,
            base=base,
            mergeability=Mergeability.CLEAN,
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
        pull = self.pull(number)
        base = self.branches.get(pull.base)
        if pull.state != "open":
            return MergeRefused("other", "It is not open.")
        if not self.is_pinned_at(pull, head):
            return MergeRefused("head_moved", "The head has moved.")
        merge = self._objects.merge(base, pull.head)
        if merge.conflicts:
            return MergeRefused("conflict", "It has conflicts.")
        self._story.judge_merge(pull.head, self._objects.merge_base(base, pull.head))
        self._story.judge_publishing(pull.head, "merge")
        landed = self._objects.commit(merge.tree, (base,), title)
        self._change(number, state="merged", merge_commit=landed)
        self.move(pull.base, landed)
        return Merged(landed)

    def is_pinned_at(self, pull, head):
        return pull.head == head

    def _nothing(self, *_, **__):
        return ()

    def pull_body(self, number):
        return self.proposals[number].body

    edits = hidden_comments = request_review = open_blockers = reviews = review_threads = edit_pull = (
        report_check
    ) = _nothing
