import msgspec

from moorage.kube.listing import Page
from moorage.model.objects import POD


def test_one_undecodable_item_does_not_spoil_its_page(caplog):
    items = b'{"metadata": {"name": "a"}, "spec": 1e999}, 7, {"metadata": {"name": "b"}}'
    page = msgspec.json.decode(b'{"metadata": {}, "items": [%b]}' % items, type=Page)

    assert [pod["metadata"]["name"] for pod in page.objects(POD)] == ["b"]
    assert caplog.text.count("cannot be decoded") == 2
