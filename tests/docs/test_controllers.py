"""The controller that the page shows works."""

from moorage.testing import Harness, make_node, make_pod
from tests.docs.test_reference import DOCS, blocks


async def test_the_example_follows_a_namespaces_gpus():
    (code,) = blocks((DOCS / "controllers.md").read_text())
    exec(code, page := {"__name__": "page"})
    gpu = page["GPU"]
    harness = Harness(page["GpuCap"], nodes=[make_node(resources={gpu: 16})])
    first, second = make_pod("a", resources={gpu: 2}), make_pod("b", resources={gpu: 3})

    def in_use():
        return harness.cluster.find("Namespace", "default")["metadata"]["annotations"][
            page["IN_USE"]
        ]

    await harness.submit(first, make_pod("web"))
    await harness.submit(second)
    assert in_use() == "2"
    await harness.advance(5)
    assert in_use() == "5"
    await harness.submit(make_pod("c", resources={gpu: 4}))
    assert "over 8 GPUs" in harness.message("c")
    await harness.delete(first, second)
    await harness.advance(10)
    assert in_use() == "4"
