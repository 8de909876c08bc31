import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.monitoring import program

FLAGS = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=path, args=[f"--{flag}" for flag in FLAGS.split()])
