"""The stories in which someone's red pull request is fixed: a colleague's, a stranger's or a bot's."""

from dataclasses import replace

from policy.forge_state.reporting import notice_key
from policy.model.events import Topic, Trigger
from policy.model.forge import CheckState, Conversation, Mergeability, Person, Pull, PullDetails
from policy.model.holds import Reason
from policy.model.status import needs_person
from tests.resilience.simulation.forge import FILES, MAINTAINER, Forge, Proposal
from tests.resilience.simulation.sandbox import FAULT
from tests.resilience.simulation.story import FAIR_STOPS, Story

NUMBER, BRANCH, BODY = 7, "theirs", "As its author wrote it."
ON = Conversation("pull", NUMBER)
STRANGER, BOT = Person("stranger", id=2), Person("updates", is_bot=True, id=3)
SOURCES = {
    "own branch": PullDetails(author=MAINTAINER, body=BODY, branch=BRANCH),
    "open fork": PullDetails(
        author=STRANGER, body=BODY, branch=BRANCH, fork="stranger/app", fork_allows_push=True
    ),
    "closed fork": PullDetails(author=STRANGER, body=BODY, branch=BRANCH, fork="stranger/app"),
    "bot": PullDetails(author=BOT, body=BODY, branch=BRANCH),
}
UNSEEN = "unseen.txt"
"""What a stranger pushes after the command."""


class FixForge(Forge):
    """A fork's branch is kept among the repository's own, under a name that none of those has."""

    def __init__(self, story):
        self._pushed_at, self.rebases, self.approvals_due = {}, 0, 0
        super().__init__(story)
        self.details = SOURCES[story.source]
        self.accounts |= {STRANGER.id: STRANGER, BOT.id: BOT}
        policy = {".mergewright.toml": f'fix_bots = ["{BOT.login}"]\n{FILES[".mergewright.toml"]}'}
        self.move(self.base, self._commit(self.base, policy))

    def _commit(self, onto, files):
        parent = self.branches[onto]
        tree = self._objects.tree(self._objects.files(parent) | files)
        return self._objects.commit(tree, (parent,), self._story.next_id())

    def _item(self, topics, **subject):
        check, triggers = self.ci.get(subject.get("commit")), Trigger.NOTHING
        if check and check.state is CheckState.FAILED:
            triggers = Trigger.RED_CI
        elif "pull" in subject and Topic.COMMENTS in topics:
            # Only a poll gives reviews together with comments.
            triggers = Trigger.COMMAND | (Trigger.RED_CI if Topic.REVIEWS in topics else 0)
        return replace(super()._item(topics, **subject), triggers=triggers)

    def _set(self, branch, commit):
        self._pushed_at[commit] = self._story.clock()
        super()._set(branch, commit)

    def _update(self):
        return self._commit(self.base, {"part1.txt": f"{FAULT}\n", "versions.txt": f"2.{self.rebases}\n"})

    # What people and the bot do.

    def propose(self):
        head = self._update()
        pull = Pull(
            number=NUMBER,
            url="",
            state="open",
            draft=False,
            head=head,
            base=self.base,
            title="Write part1.txt",
            mergeability=Mergeability.CLEAN,
        )
        self.proposals[NUMBER] = Proposal(BRANCH, pull, BODY)
        self._set(BRANCH, head)

    def rebase(self):
        if self.pull(NUMBER).state == "open":
            self.rebases += 1
            self._set(BRANCH, self._update())

    def person_pushes(self, branch=None, path=None):
        is_strangers = branch == BRANCH and self.details.fork
        if branch != BRANCH or self.details.author != BOT:
            super().person_pushes(branch, UNSEEN if is_strangers else path)

    def add_comment(self, conversation, body, author=None):
        if ("needs approval" in body and ":status -->" not in body) or ":reply:approve:" in body:
            self.approvals_due += 1
            self._story.later(self._story.random.uniform(1, 20), self._approve)
        return super().add_comment(conversation, body, *filter(None, [author]))

    def _approve(self):
        self.approvals_due -= 1
        self._story.approved.update(each.revision.tree for each in self._story.workflows() if each.revision)
        self.add_comment(ON, "/ai approve", MAINTAINER)

    # What the controller asks.

    def take_push(self, branch, commit):
        if self.details.fork and self._objects.tree_of(commit) not in self._story.approved:
            self._story.violate("a stranger's code was pushed without approval")
        if branch == BRANCH and self.details.fork and not self.details.fork_allows_push:
            self._story.violate("a push to a fork that takes none")
        if self._objects.tree_of(commit) not in self._story.tested:
            self._story.violate("an untested tree was pushed")
        super().take_push(branch, commit)

    def open_pull(self, **wanted):
        if len(self.proposals) > 1 and not self.find_pull(wanted["branch"]):
            self._story.violate("a second pull request")
        return super().open_pull(**wanted)

    def edit_pull(self, number, *, body):
        if number == NUMBER:
            self._story.violate("the author's description was edited")

    def pull_details(self, number):
        return (
            self.details
            if number == NUMBER
            else replace(SOURCES["own branch"], author=self.person(MAINTAINER))
        )

    def open_pull_at(self, commit):
        return next(
            (
                n
                for n, each in self.proposals.items()
                if (each.pull.head, each.pull.state) == (commit, "open")
            ),
            None,
        )

    def pushed_at(self, pull):
        return self._pushed_at[pull.head]

    def default_branch_file(self, path):
        return self._objects.files(self.branches[self.base])[path].encode()

    def is_protected(self, branch):
        return False

    def add_label(self, conversation, label):
        self._change(NUMBER, labels=self.pull(NUMBER).labels | {label})

    def remove_label(self, conversation, label):
        self._change(NUMBER, labels=self.pull(NUMBER).labels - {label})


class FixStory(Story):
    forge_type = FixForge
    command = "/ai fix"
    disruption_names = ("renamed repository", "long outage")

    def __init__(self, seed):
        super().__init__(seed)
        self.source, self.approved, self._numbers = list(SOURCES)[seed % len(SOURCES)], set(), ()

    def _cast_people(self):
        chance, forge = self.random, self.forge
        # The first poll is over by then.
        self.later(70, forge.propose)
        if self.source == "bot":
            for _ in range(chance.choice((0, 0, 1, 3))):
                self.later(chance.uniform(110, 280), forge.rebase)
        else:
            self.later(chance.uniform(75, 110), forge.add_comment, ON, self.command, MAINTAINER)
            if chance.random() < 0.3:
                self.later(chance.uniform(110, 250), forge.person_pushes, BRANCH)
        for _ in range(chance.choice((0, 0, 1, 2))):
            self.later(chance.uniform(20, 200), forge.person_pushes)
        self.disruptions.cast()

    def _is_at_rest(self):
        found = self.workflows()
        waits = all((each.ended or needs_person(each)) and not each.engine.step for each in found)
        is_told = all(self._has_notice(each) for each in found[-1:])
        return waits and is_told and bool(found) and not self.forge.approvals_due and super()._is_at_rest()

    def workflows(self):
        return sorted(super().workflows(), key=lambda each: each.created_at)

    def judge_merge(self, head, merge_base):
        self.tally["merges"] += 1
        is_proven = (
            self.forge.ci[head].state is CheckState.PASSED and self.objects.tree_of(head) in self.tested
        )
        if self.source != "bot" or not is_proven:
            self.violate("a merge that nobody wanted, or without evidence")

    def _has_notice(self, workflow):
        marker = f"{workflow.id}:{notice_key(workflow)} -->"
        return any(marker in each.body for each in self.forge.said[ON])

    def _judge_the_end(self):
        found, said = self.workflows(), [each.body for each in self.forge.said[ON]]
        if any(UNSEEN in self.objects.files(tree) for tree in self.tested):
            self.violate("a stranger's commit was run, though nobody had seen it")
        if len(found) > (2 if self.source == "bot" else 1):
            self.violate(f"{len(found)} workflows on one pull request")
        if not found and not any("Not started" in each for each in said):
            self.violate("the request got no answer")
        for workflow in found:
            self._judge(workflow)

    def _judge(self, workflow):
        self.tally[f"{self.source} ends: {workflow.reason}"] += 1
        forge, reason = self.forge, workflow.reason
        if reason is Reason.HEAD_MOVED:
            is_fair = forge.rebases or UNSEEN in forge.by_people.values()
        elif reason in (Reason.FIXED, Reason.MERGED, Reason.NOTHING_TO_FIX):
            is_fair = forge.ci[workflow.publication.pushed].state is CheckState.PASSED
        else:
            is_fair = reason in FAIR_STOPS
        if not is_fair:
            self.violate(f"it rests at {workflow.hold_or_end}")
        if not (self._has_notice(workflow) or workflow.reported.muted):
            self.violate(f"nobody was told of {reason}")
