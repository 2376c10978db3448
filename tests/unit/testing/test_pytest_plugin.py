import subprocess
import sys

ASYNC_TESTS = """
from moorage.testing import Harness

async def test_passes(tmp_path):
    await Harness().settle()

async def test_fails():
    assert 1 == 2
"""


def test_loading_it_imports_neither_the_engine_nor_the_testing_extra():
    heavy = {"moorage.runtime", "urllib3", "rattler", "cryptography", "pytest_asyncio"}
    code = f"import sys, moorage.testing.fixtures; print(sys.modules.keys() & {heavy})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_async_tests_run_with_no_marker_or_config(tmp_path):
    (tmp_path / "test_async.py").write_text(ASYNC_TESTS)
    done = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "1 failed, 1 passed" in done.stdout
    assert "assert 1 == 2" in done.stdout
