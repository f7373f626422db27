"""The pipelines' public names, and how they differ outside their stages. `policy.engine.pipelines` has those."""

ISSUE = "issue"
"""The pipeline that solves an issue, or a requirement that was given as text."""
FIX, UPDATE = "fix", "update"
"""The pipelines that add commits to someone's pull request: any, and a bot's dependency update."""
REVIEW, SETUP = "review", "setup"
"""The pipelines that review someone's pull request, and that work out the environment."""

BACKPORT, CHERRY_PICK = "backport", "cherry_pick"
"""The pipelines of a request for backports, and of its child for each branch."""

EVAL, CASE, BARE = "eval", "case", "bare"
"""The pipelines of an evaluation, and of its attempts: the usual stages, or one plain call of the agent."""

FIXES = (FIX, UPDATE)
"""They write to the pull request that they were given, and so take its feedback."""
CHANGE_NOTHING = (REVIEW, BACKPORT)
"""They have no revision of their own to merge, or to give feedback on."""
WITHOUT_STATUS = (REVIEW, SETUP)
"""They keep no status comment and no state label."""
