import shutil
from pathlib import Path

import pytest

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_runtest_setup(item):
    if item.get_closest_marker("realdata") and not REAL_DATA.is_dir():
        pytest.skip("the public data sets are not beside this checkout")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, for tests marked realdata."""
    return REAL_DATA


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
