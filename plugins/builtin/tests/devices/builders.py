"""Objects of resource.k8s.io/v1 for tests."""

from moorage.testing import make_pod
from plugins.builtin.tests.volumes.builders import make

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"
ATTRIBUTES = f'device.attributes["{DRIVER}"]'
GPU = "example.com/gpu"
SERVES_GPU = {"extendedResourceName": GPU}
MUST_ATTACH = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}
_TYPES = {bool: "bool", int: "int", str: "string"}


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_class(name="gpu", **spec):
    spec = {"selectors": selectors(f'device.driver == "{DRIVER}"'), **spec}
    return make("DeviceClass", name, API, spec=spec)


def device(name, **attributes):
    typed = {key: {_TYPES[type(value)]: value} for key, value in attributes.items()}
    return {"name": name, "attributes": typed}


def resource_slice(name, devices, *, pool=None, slices=1, **reach):
    """A slice of `devices`, or of that many plain ones. It is on the node `name` by default."""
    if isinstance(devices, int):
        devices = [device(f"d{number}") for number in range(devices)]
    pool = {"name": pool or name, "generation": 1, "resourceSliceCount": slices}
    spec = {"driver": DRIVER, "pool": pool, "devices": devices, **(reach or {"nodeName": name})}
    return make("ResourceSlice", name, API, spec=spec)


def wish(*expressions, **fields):
    return {"deviceClassName": "gpu", "selectors": selectors(*expressions), **fields}


def resource_claim(name, *requests, namespace="default", **devices):
    """Requests are named r0, r1 and so on. A list is a firstAvailable with s0, s1 and so on."""
    named = [
        {"name": f"r{n}", "firstAvailable": [{"name": f"s{m}"} | w for m, w in enumerate(one)]}
        if isinstance(one, list)
        else {"name": f"r{n}", "exactly": one}
        for n, one in enumerate(requests or [wish()])
    ]
    spec = {"devices": {"requests": named, **devices}}
    return make("ResourceClaim", name, API, {"namespace": namespace}, spec=spec)


def pod_claiming(name, *claims, **fields):
    entries = [{"name": one, "resourceClaimName": one} for one in claims or [name]]
    return make_pod(name, resourceClaims=entries, **fields)


def pod_from_template(name, **fields):
    entries = [{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]
    return make_pod(name, resourceClaims=entries, **fields)


def taint_rule(name, version="v1", effect="NoSchedule", **selector):
    spec = {"deviceSelector": selector, "taint": {"key": "broken", "effect": effect}}
    return make("DeviceTaintRule", name, f"resource.k8s.io/{version}", spec=spec)


def pod_wanting(name, count=1, **fields):
    """It asks for an extended resource, which `device_class(**SERVES_GPU)` serves."""
    resources = {field: {GPU: str(count)} for field in ("requests", "limits")}
    container = {"name": "app", "image": "app", "resources": resources}
    return make_pod(name, containers=[container], **fields)


def devices_of(claim):
    """What a stored claim was allocated, each as `pool/device`."""
    results = claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])
    return [f"{result['pool']}/{result['device']}" for result in results]
