"""Whose turn it is."""

from collections.abc import Mapping

from moorage import Handle, Pod
from moorage_quota.book import Book
from moorage_quota.tree import Branch
from moorage_quota.usage import share


def first_of(handle: Handle, heads: Mapping[Branch, Pod]) -> Branch:
    """Of leaves with a pod each, the one to go first. Siblings compete, from the leaves up."""
    book = handle.shared(Book)
    wanted = {leaf: book.wanted_by(heads[leaf]) for leaf in heads}

    def standing(branch: Branch, leaf: Branch) -> tuple[bool, int, float, int, float]:
        queue, pod, amounts = branch.queue, heads[leaf], wanted[leaf]
        age = -pod.priority, pod.created_at or 0
        if branch.parent is None:  # It is in no queue.
            return False, 0, 0, *age
        borrows = not book.would_be_guaranteed(branch, amounts)
        return borrows, -queue.priority, share(book, branch, amounts), *age

    best = {leaf: leaf for leaf in heads}
    for depth in range(max(len(leaf.path) for leaf in heads), 2, -1):
        for branch in [each for each in best if len(each.path) == depth]:
            assert branch.parent
            leaf = best.pop(branch)
            rival = best.get(branch.parent)
            theirs = rival and standing(rival.path[-depth], rival)
            if not theirs or standing(branch, leaf) < theirs:
                best[branch.parent] = leaf
    return best[min(best, key=lambda branch: standing(branch, best[branch]))]
