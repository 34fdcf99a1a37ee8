"""Whether network policies let a connection through, by Kubernetes' rules. Nothing is sent."""

from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network


@dataclass(frozen=True)
class End:
    """A pod, or with only an address, something outside the cluster."""

    namespace: str | None = None
    labels: dict = field(default_factory=dict)
    address: str | None = None


def ends(release):
    return {name: End(release.name, pod["metadata"]["labels"]) for name, pod in release.pods.items()}


def allows(release, source, target, port):
    return _passes(release, "egress", source, target, port) and _passes(release, "ingress", target, source, port)


def selects(selector, labels):
    assert all(it["operator"] == "In" for it in selector.get("matchExpressions", []))
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(it["key"]) in it["values"] for it in selector.get("matchExpressions", [])
    )


def _passes(release, direction, pod, other, port):
    policies = [
        it["spec"]
        for it in release.all("NetworkPolicy")
        if pod.namespace == release.name
        and selects(it["spec"]["podSelector"], pod.labels)
        and direction.title() in it["spec"]["policyTypes"]
    ]
    side = "to" if direction == "egress" else "from"
    return not policies or any(
        (not rule.get("ports") or port in [it["port"] for it in rule["ports"]])
        and (not rule.get(side) or any(_is_peer(peer, other, release.name) for peer in rule[side]))
        for policy in policies
        for rule in policy.get(direction, [])
    )


def _is_peer(peer, end, namespace):
    if "ipBlock" in peer:
        return end.address is not None and ip_address(end.address) in ip_network(peer["ipBlock"]["cidr"])
    if end.namespace is None:
        return False
    own = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    in_namespace = selects(peer.get("namespaceSelector", own), {"kubernetes.io/metadata.name": end.namespace})
    return in_namespace and selects(peer.get("podSelector", {}), end.labels)
