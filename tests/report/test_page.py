import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

# Lists text that leaves the window or its card, or that lies on other text.
FIND_FAULTS = """() => {
    const faults = [], boxes = [];
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        const node = texts.currentNode, range = document.createRange();
        if (!node.data.trim()) continue;
        range.selectNodeContents(node);
        const holder = node.parentElement.closest("svg, .card, .page").getBoundingClientRect();
        for (const box of range.getClientRects()) {
            if (box.left < holder.left - 2 || box.right > Math.min(holder.right, innerWidth) + 2)
                faults.push(`cut off: ${node.data}`);
            boxes.push([box, node]);
        }
    }
    boxes.forEach(([a, one], place) => boxes.slice(0, place).forEach(([b, other]) => {
        const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
        const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
        if (one !== other && across > 2 && down > 0.4 * Math.min(a.height, b.height))
            faults.push(`overlap: ${one.data} | ${other.data}`);
    }));
    if (document.documentElement.scrollWidth > innerWidth) faults.push("scrolls sideways");
    return faults;
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


def test_the_page_opens_offline_with_all_text_legible_and_as_typed(
    browser, awkward, awkward_run, tmp_path
):
    path = tmp_path / "report.html"
    path.write_text(awkward_run.report, encoding="utf-8")
    page, requests, complaints = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(str(complaint)))

    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")

    assert requests == [path.as_uri()]
    assert complaints == []
    assert page.locator("script").count() == 0
    assert awkward.target in page.title()
    profile, drivers = page.inner_text("#columns"), page.text_content("#drivers")
    assert all(name in profile for name in [*awkward.table.columns, awkward.target])
    assert all(level in drivers for level in awkward.levels if len(level) < 30)
    for width in (1200, 900, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(FIND_FAULTS) == [], width


def test_the_layout_check_sees_faults(browser):
    page = browser.new_page(viewport={"width": 200, "height": 200})
    spots = "".join(f'<p style="position:absolute;top:0">{word}</p>' for word in ("one", "two"))
    page.set_content(
        f'<div class="page">{spots}<pre style="margin-top:99px">{"w" * 99}</pre></div>'
    )
    faults = {fault.split(":")[0] for fault in page.evaluate(FIND_FAULTS)}
    assert faults == {"overlap", "cut off", "scrolls sideways"}
