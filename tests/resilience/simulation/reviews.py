"""The stories in which a pull request is reviewed, and in which a repository's environment is worked out."""

from dataclasses import replace

from policy.forge_state.markers import is_posted
from policy.forge_state.reporting import notice_key, reports_due
from policy.model.events import Topic, Trigger
from policy.model.forge import Comment, Conversation, Issue, Review, ReviewThread
from policy.model.holds import Reason
from tests.resilience.simulation.fixes import BRANCH, NUMBER, ON, UNSEEN, FixForge, FixStory
from tests.resilience.simulation.forge import FILES, MAINTAINER, US, Forge
from tests.resilience.simulation.story import Story

ISSUE = Conversation("issue", 1)


class ReviewForge(FixForge):
    """Its policy asks for reviews of the bot's pull request, and for no fix."""

    def __init__(self, story):
        super().__init__(story)
        self.posted, self.threads, self.our_checks = [], [], {}
        policy = f"review_pulls = {str(story.source == 'bot').lower()}\n{FILES['.mergewright.toml']}"
        self.move(self.base, self._commit(self.base, {".mergewright.toml": policy}))

    def _item(self, topics, **subject):
        item = super()._item(topics, **subject)
        is_push = "pull" in subject and Topic.PULL in topics
        return replace(item, triggers=item.triggers | Trigger.PUSH) if is_push else item

    def reviews(self, number):
        return list(self.posted)

    def review_threads(self, number):
        return list(self.threads)

    def post_review(self, number, commit, body, comments):
        if not is_posted(body, self.posted):
            id = self._story.next_id()
            self.posted.append(Review(id=id, author=US, verdict="commented", body=body, commit=commit))
            for each in comments:
                first = Comment(id=id, author=US, body=each.body, at=self._story.clock())
                self.threads.append(
                    ReviewThread(
                        id=str(id), path=each.path, line=each.line, resolved=False, comments=(first,)
                    )
                )

    def report_check(self, commit, report):
        self.our_checks[commit] = report.state
        return True

    def take_push(self, branch, commit):
        self._story.violate("a review pushed")


class ReviewStory(FixStory):
    forge_type = ReviewForge
    command = "/ai review"

    def _has_notice(self, workflow):
        return not reports_due(workflow)

    def _judge_the_end(self):
        forge, found = self.forge, self.workflows()
        if any(UNSEEN in self.objects.files(tree) for tree in self.tested):
            self.violate("a stranger's commit was run, though nobody had seen it")
        commits = [each.commit for each in forge.posted]
        if len(set(commits)) < len(commits) or len(forge.threads) > 1:
            self.violate("something was said twice")
        if not found and not any("Not started" in each.body for each in forge.said[ON]):
            self.violate("the request got no answer")
        if self.source == "bot" and found and found[-1].request.head != forge.branches[BRANCH]:
            self.violate("the last push was not reviewed")
        for workflow in found:
            self._judge(workflow)

    def _judge(self, workflow):
        self.tally[f"review ends: {workflow.reason}"] += 1
        if workflow.reason is Reason.REVIEWED:
            # The pull request's tests fail.
            if self.forge.our_checks.get(workflow.request.head) != "failed" or not self.forge.reviews(NUMBER):
                self.violate("a review without its outcome")
        elif workflow.reason is not Reason.HEAD_MOVED:
            _judge_stop(self, workflow, ON, (Reason.INTERRUPTED,))


class SetupForge(Forge):
    def _item(self, topics, **subject):
        triggers = Trigger.START if Topic.COMMENTS in topics else Trigger.NOTHING
        return replace(super()._item(topics, **subject), may_start=False, triggers=triggers)

    def ask_for_setup(self):
        self.issues[1] = Issue(
            number=1, title="", body="", author=MAINTAINER, open=True, labels=frozenset(), url=""
        )
        self.add_comment(ISSUE, "/ai setup", MAINTAINER)

    def take_push(self, branch, commit):
        (parent,) = self._objects.commits[commit][1]
        changed = self._objects.differences(parent, commit)
        if [path for path, _, _ in changed] != [".mergewright.toml"] or '"tests"' not in changed[0][2]:
            self._story.violate("something other than a rehearsed policy file was pushed")
        super().take_push(branch, commit)

    def tempt(self, branch):
        """No person knows of the branch before its pull request is open."""


class SetupStory(Story):
    forge_type = SetupForge
    disruption_names = FixStory.disruption_names

    def _cast_people(self):
        self.later(self.random.uniform(70, 110), self.forge.ask_for_setup)
        self.later(self.random.uniform(20, 200), self.forge.person_pushes)
        self._numbers = (1,)
        self.disruptions.cast()

    def judge_merge(self, head, merge_base):
        self.violate("a setup was merged by us")

    def _judge_the_end(self):
        found, pulls = (
            self.workflows(),
            [each for each in self.forge.proposals.values() if each.pull.state == "open"],
        )
        if len(found) != 1 or len(pulls) != sum(each.reason is Reason.SETUP_OFFERED for each in found):
            self.violate(f"{len(found)} workflows and {len(pulls)} pull requests for one command")
        for workflow in found:
            self.tally[f"setup ends: {workflow.reason}"] += 1
            _judge_stop(
                self, workflow, ISSUE, (Reason.SETUP_OFFERED, Reason.GATES_FAILED, Reason.INTERRUPTED)
            )


def _judge_stop(story, workflow, conversation, fair):
    if workflow.reason not in fair:
        story.violate(f"it rests at {workflow.hold_or_end}")
    elif not any(
        f"{workflow.id}:{notice_key(workflow)} -->" in each.body for each in story.forge.said[conversation]
    ):
        story.violate(f"nobody was told of {workflow.reason}")
