"""One rule that spans nodes, in each form that a third party could write it.

A pod with a plugin's name as a label may join a zone that has fewer such pods than the label says.
"""

from collections import Counter

import numpy as np

from moorage import Plugin, PodSelector, Rejections, Selector, Status, hookimpl

ZONE = "topology.kubernetes.io/zone"
FULL = Status.unschedulable("node(s) were in a full zone")


class ZoneCap(Plugin):
    @property
    def label(self):
        return type(self).__name__

    def cap(self, pod):
        return int(pod.labels[self.label])

    def on(self, node):
        return sum(self.label in pod.labels for pod in node.pods)

    def by_zone(self):
        counts = Counter()
        for node in self.handle.nodes:
            counts[node.labels.get(ZONE)] += self.on(node)
        return counts

    @hookimpl
    def pre_filter(self, state, pod):
        return self.begin(state, pod) if self.label in pod.labels else Status.skip()

    def begin(self, state, pod):
        return None


class KeepsCount(ZoneCap):
    def begin(self, state, pod):
        state[self] = self.by_zone()

    @hookimpl
    def add_pod(self, state, other, node):
        state[self][node.labels.get(ZONE)] += self.label in other.labels

    @hookimpl
    def remove_pod(self, state, other, node):
        state[self][node.labels.get(ZONE)] -= self.label in other.labels

    @hookimpl
    def filter(self, state, pod, node):
        return FULL if state[self][node.labels.get(ZONE)] >= self.cap(pod) else None


class ReadsLedger(ZoneCap):
    @hookimpl
    def filter(self, pod, node):
        homes = [p.pod.node_name for p in self.handle.ledger.values() if self.label in p.pod.labels]
        zones = [self.handle.node(name).labels.get(ZONE) for name in homes if name != node.name]
        return FULL if zones.count(node.labels.get(ZONE)) + self.on(node) >= self.cap(pod) else None


class ReadsNodes(ZoneCap):
    @hookimpl
    def filter(self, pod, node):
        elsewhere = self.by_zone()[node.labels.get(ZONE)] - self.on(self.handle.node(node.name))
        return FULL if elsewhere + self.on(node) >= self.cap(pod) else None


class Columnar(ZoneCap):
    @hookimpl
    def filter_nodes(self, pod, nodes):
        labelled = Selector.parse({"matchExpressions": [{"key": self.label, "operator": "Exists"}]})
        selector, cluster = PodSelector(labelled), nodes.cluster
        counts, zones = cluster.count(selector), cluster.domains(ZONE)
        elsewhere = np.array([counts[zones == zone].sum() for zone in zones]) - counts
        rows = [cluster.names.index(name) for name in nodes.names]
        return Rejections.where(elsewhere[rows] + nodes.count(selector) >= self.cap(pod), FULL)


class NodeSet(ZoneCap):
    def begin(self, state, pod):
        counts = self.by_zone()
        return {n.name for n in self.handle.nodes if counts[n.labels.get(ZONE)] < self.cap(pod)}


OUTSIDERS = (KeepsCount, ReadsLedger, ReadsNodes, Columnar, NodeSet)
