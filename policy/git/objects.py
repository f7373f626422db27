"""Lists the commits and trees that a workflow refers to, which a worker must have before it carries on."""

from policy.model.revision import Revision, TreeRef, WorkRequest
from policy.model.workflow import Workflow


def objects_named_by(workflow: Workflow) -> set[str]:
    base, revision = workflow.base, workflow.revision
    names = [
        base.commit if base else None,
        revision.commit if revision else None,
        workflow.publication.pushed,
    ]
    names += [name for ref in tree_refs_of(workflow) for name in (ref.tree, ref.merge_base, *ref.parents)]
    names += [each.conflict.marked_tree for each in _work_of(workflow) if each.conflict]
    return set(filter(None, names))


def tree_refs_of(workflow: Workflow) -> list[TreeRef]:
    return [
        ref for ref in (workflow.publication.start, *(each.tree_ref for each in _work_of(workflow))) if ref
    ]


def _work_of(workflow: Workflow) -> list[Revision | WorkRequest]:
    return [each for each in (workflow.revision, workflow.implementation.work_request) if each]
