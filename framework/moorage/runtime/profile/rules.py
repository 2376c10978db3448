"""The three forms of Filter and Score, each turned into one call on all the nodes."""

from collections.abc import Callable, Sequence
from operator import index
from typing import Any

import numpy as np

from moorage.model.node import NodeInfo, difference
from moorage.model.pod import Pod
from moorage.model.status import Status
from moorage.plugin.records import Signature
from moorage.plugin.specs import MAX_SCORE
from moorage.plugin.state import CycleState
from moorage.runtime.profile.calls import Calls
from moorage.runtime.profile.faults import BadResultError, BadScoreError
from moorage.table.arrays import Column
from moorage.table.nodes import Nodes, kept_answers, table_rows, views_in
from moorage.table.rejections import Rejections, by_status, one_per_row
from moorage.telemetry.observer import Fault, Observer, report_slip

Scores = Column | int

_FEW_NODES = 8

_VERDICTS = 'None to accept the node, or Status.unschedulable("why") to reject it'
_SCORES = f"an integer from 0 to {MAX_SCORE}"


class Rule:
    """One plugin's Filter and Score.

    With `on_stale`, every kept answer is worked out again, and a difference is reported to it.
    """

    def __init__(
        self, calls: Calls, on_stale: Callable[[str], None] | None, observer: Observer
    ) -> None:
        self._name = calls.name
        self._observer = observer
        self._has_scored_none = False
        self._on_stale = on_stale
        self._filter, self._filter_nodes = calls.per_node("filter"), calls.get("filter_nodes")
        self._score, self._score_nodes = calls.per_node("score"), calls.get("score_nodes")
        self._normalize = calls.get("normalize_score")
        self._signature = calls.get("signature")
        self._add_pod, self._remove_pod = calls.get("add_pod"), calls.get("remove_pod")
        self._edition = object()
        self.filters = bool(self._filter or self._filter_nodes)
        self.scores = bool(self._score or self._score_nodes)
        self.hears_changes = bool(self._add_pod or self._remove_pod)
        self.filters_slowly = bool(self._filter and not self._signature)
        self.scores_slowly = bool(self._score and not self._signature)

    def invalidate(self) -> None:
        self._edition = object()

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        if self.hears_changes and views_in(nodes):
            return self._filter_row_by_row(state, pod, nodes)
        return self._filter_at_once(state, pod, nodes)

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Scores:
        """Normalised scores, checked to be in range."""
        if self._score_nodes:
            result = self._score_nodes(state, pod, nodes)
            scores = self._no_score(pod) if result is None else _as_scores(result, nodes)
        else:
            scores = self._score_plainly(state, pod, nodes)
        if self._normalize:
            raw = np.full(len(nodes), scores) if isinstance(scores, int) else scores.copy()
            normalized = self._normalize(state, pod, nodes, raw)
            scores = raw if normalized is None else _as_scores(normalized, nodes)
        _check_range(scores)
        return scores

    def tell(
        self, state: CycleState, pod: Pod, node: NodeInfo, gone: Sequence[Pod], new: Sequence[Pod]
    ) -> None:
        """Call `remove_pod` and `add_pod` for the changes on one node."""
        for hook, others in ((self._remove_pod, gone), (self._add_pod, new)):
            for other in others:
                if hook and (result := hook(state, pod, other, node)) is not None:
                    raise BadResultError(result, "None from add_pod and remove_pod")

    def _filter_at_once(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        if self._filter_nodes:
            result = self._filter_nodes(state, pod, nodes)
            return None if result is None else _as_rejections(result, nodes)
        assert self._filter
        ask = self._filter(state, pod)
        signature = self._sign(state, pod)
        if signature is None:
            return _from_statuses(list(map(ask, nodes)))
        statuses, rejected = self._kept(
            "filter", signature, lambda node: _as_verdict(ask(node)), object, pod, nodes
        )
        return one_per_row(statuses, rejected) if np.count_nonzero(rejected) else None

    def _filter_row_by_row(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        views, rows = views_in(nodes), table_rows(nodes)
        batches = [(state, np.delete(np.arange(len(nodes)), list(views)))]
        for position, view in views.items():
            adjusted = state.clone()
            # In a what-if, `state` has already heard how the node differs from the real one.
            self.tell(adjusted, pod, view, *difference(nodes.cluster[rows[position]], view))
            batches.append((adjusted, np.array([position])))
        statuses: list[Status | None] = [None] * len(nodes)
        for batch_state, positions in batches:
            if len(positions) and (
                rejections := self._filter_at_once(batch_state, pod, nodes.take(positions))
            ):
                for status, rejected in by_status(rejections):
                    for position in positions[rejected].tolist():
                        statuses[position] = status
        return _from_statuses(statuses)

    def _score_plainly(self, state: CycleState, pod: Pod, nodes: Nodes) -> Column:
        assert self._score
        ask = self._score(state, pod)
        signature = self._sign(state, pod)
        if signature is None:
            return np.array(
                [s if type(s) is int else self._as_int(s, pod) for s in map(ask, nodes)], np.int64
            )
        return self._kept(
            "score", signature, lambda n: self._as_int(ask(n), pod), np.int64, pod, nodes
        )[0]

    def _as_int(self, result: Any, pod: Pod) -> int:
        return self._no_score(pod) if result is None else _as_int(result)

    def _no_score(self, pod: Pod) -> int:
        """None is most likely a forgotten `return`, so the first is reported."""
        if not self._has_scored_none:
            self._has_scored_none = True
            problem = f"it returned None, which counts as 0. Return {_SCORES}"
            report_slip(self._observer, Fault(self._name, "Score", pod.key, problem))
        return 0

    def _kept(
        self,
        hook: str,
        signature: Signature,
        ask: Callable[[NodeInfo], Any],
        dtype: type,
        pod: Pod,
        nodes: Nodes,
    ) -> tuple[Column, Column]:
        question = self._edition, hook, signature.key, signature.reads_pods
        # A test's cluster is small, and must still show a wrong `alike`.
        few = 1 if self._on_stale else _FEW_NODES
        kept = kept_answers(
            nodes,
            question,
            ask,
            dtype,
            reads_pods=signature.reads_pods,
            alike=signature.alike,
            few=few,
        )
        if self._on_stale:
            for node, answer in zip(nodes, kept[0], strict=True):
                if (fresh := ask(node)) != answer:
                    self._on_stale(
                        f"{self._name}.{hook} gives {fresh} for {pod.key} on {node.name}, but "
                        f"{answer} was kept under the same {signature}. The key must cover all "
                        "that it reads from the pod, reads_pods must be True if it reads the "
                        "node's pods or totals, and outside data needs handle.invalidate."
                        + " Nodes that are `alike` must get one answer."
                        * bool(signature.alike)
                    )
        return kept

    def _sign(self, state: CycleState, pod: Pod) -> Signature | None:
        signature = self._signature(state, pod) if self._signature else None
        if signature is None or isinstance(signature, Signature):
            return signature
        raise TypeError(f"signature returned {signature!r:.80}; return a Signature or None")


def _as_verdict(result: object) -> Status | None:
    if result is None or (isinstance(result, Status) and result.is_rejection):
        return result
    raise BadResultError(result, _VERDICTS)


def _from_statuses(results: Sequence[Any]) -> Rejections | None:
    rejected = [result is not None and bool(_as_verdict(result)) for result in results]
    return one_per_row(results, np.array(rejected)) if any(rejected) else None


def _as_rejections(result: object, nodes: Nodes) -> Rejections | None:
    if isinstance(result, np.ndarray | list):
        raise BadResultError(result, "Rejections.where(mask, status), with True for each to reject")
    if not isinstance(result, Rejections):
        status = _as_verdict(result)
        return Rejections.where(np.ones(len(nodes), bool), status) if status else None
    if result.mask is None:
        return None
    _check_shape(result.mask, nodes)
    return result


def _as_int(result: Any) -> int:
    if isinstance(result, Status):
        raise BadResultError(result, _SCORES)
    try:
        return index(result)
    except TypeError:
        raise BadScoreError(f"a score is an integer, not {result!r:.80}; use round()") from None


def _as_scores(result: Any, nodes: Nodes) -> Scores:
    if not isinstance(result, (np.ndarray, list, tuple)):
        return _as_int(result)
    scores = np.asarray(result)
    _check_shape(scores, nodes)
    if scores.dtype.kind not in "iubO":
        raise BadScoreError(f"scores are integers, not {scores.dtype}; use .astype(int)")
    return scores.astype(np.int64, copy=False)


def _check_shape(column: Column, nodes: Nodes) -> None:
    if column.shape != (len(nodes),):
        raise ValueError(f"got an array of shape {column.shape} for {len(nodes)} nodes")


def _check_range(scores: Scores) -> None:
    # Read as unsigned, a negative score is huge: one pass checks both ends.
    worst = scores if isinstance(scores, int) else scores[scores.view(np.uint64).argmax()]
    if not 0 <= worst <= MAX_SCORE:
        raise BadScoreError(f"score {worst} is outside 0 to {MAX_SCORE} after normalizing")
