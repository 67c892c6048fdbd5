from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def visit(browser):
    """Opens an overview with no network. Any error, dialog or request outside its folder fails the test."""
    contexts, surprises = [], []

    def opened(folder, **options):
        contexts.append(browser.new_context(offline=True, **options))
        page, address = contexts[-1].new_page(), Path(folder).resolve().as_uri()
        page.set_default_timeout(120_000)
        for event in ("dialog", "pageerror", "console", "requestfailed"):
            page.on(
                event,
                lambda happening: (
                    "ABORTED" in str(getattr(happening, "failure", "")) or surprises.append(happening)
                ),
            )
        page.on("request", lambda request: request.url.startswith(address) or surprises.append(request.url))
        page.goto(f"{address}/index.html")
        for width in (380, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not surprises
