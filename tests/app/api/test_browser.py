import pytest

from tests.bop_audit.report.cases import CASES

pytestmark = pytest.mark.full

# What sticks out of the page or of a box that scrolls, and which pieces of text lie on others.
LAYOUT_FAULTS = """() => {
  const faults = [], boxes = [], edge = document.documentElement.clientWidth;
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, text = node.data.trim(), range = document.createRange();
    if (!text || node.parentElement.closest("thead")?.offsetWidth === 1) continue;
    range.selectNode(node);
    for (const box of range.getClientRects()) {
      if (box.left < 0 || box.right > edge) faults.push(`cut off: ${text}`);
      const margin = box.height / 4;  // a font's box is taller than its letters
      boxes.push({node, text, left: box.left + 1, right: box.right - 1,
                  top: box.top + margin, bottom: box.bottom - margin});
    }
  }
  boxes.sort((a, b) => a.top - b.top);
  boxes.forEach((a, at) => {
    for (let b; (b = boxes[++at]) && b.top < a.bottom; )
      if (a.node !== b.node && a.left < b.right && b.left < a.right)
        faults.push(`overlap: ${a.text} / ${b.text}`);
  });
  for (const box of document.querySelectorAll("html, .scrolls"))
    if (box.scrollWidth > box.clientWidth + 1) faults.push(`scrolls: ${box.tagName}`);
  return faults;
}"""
A4_TEXT_WIDTH = 680


@pytest.fixture(scope="module")
def tab(browser, client):
    """A page that notes console errors, and stops and notes requests to anywhere else."""
    page = browser.new_page(base_url=str(client.base_url))
    page.faults = []

    def stop(route):
        page.faults.append(f"request to {route.request.url}")
        route.abort()

    own = (f"{str(client.base_url).rstrip('/')}/", "file:")
    page.route(lambda url: not url.startswith(own), stop)
    page.on("console", lambda line: line.type == "error" and page.faults.append(line.text))
    page.on("pageerror", lambda error: page.faults.append(error.message))
    return page


@pytest.fixture
def page(tab):
    tab.faults.clear()
    tab.emulate_media(media="screen")
    tab.set_viewport_size({"width": 1200, "height": 800})
    return tab


@pytest.mark.parametrize("case", CASES)
def test_a_report_is_whole_on_a_desk_on_a_phone_and_on_paper(page, client, served, case):
    page.goto(f"/v1/audits/{served(case)['id']}/report")
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    for media, width in (
        ("screen", 1200),
        ("screen", 901),
        ("screen", 360),
        ("print", A4_TEXT_WIDTH),
    ):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(LAYOUT_FAULTS) == [], (media, width)
    assert page.faults == []


def test_a_saved_report_keeps_its_style_and_its_policy(page, client, served, tmp_path):
    saved = tmp_path / "report.html"
    html = client.get(f"/v1/audits/{served('violated')['id']}/report").text
    saved.write_text(
        html.replace("<main>", "<script>document.title = 'ran'</script><main>"), "utf-8"
    )
    page.goto(saved.as_uri())
    assert page.title() == "Audit: violated"
    assert page.evaluate("getComputedStyle(document.querySelector('.row')).display") == "grid"
    (fault,) = page.faults
    assert "Content Security Policy" in fault


def test_an_audit_can_be_submitted_from_the_docs_with_no_internet(page):
    page.goto("/docs")
    operation = page.locator("#operations-Audits-submit_audit")
    operation.locator(".opblock-summary-control").click()
    with page.expect_response(lambda reply: reply.request.method == "POST") as sent:
        operation.get_by_role("button", name="Execute").click()
    assert sent.value.status == 201
    operation.locator(".live-responses-table").get_by_text('"certified"').first.wait_for()

    page.goto(f"{sent.value.headers['location']}/report")
    assert "Release" in page.locator("main").inner_text()
    assert page.faults == []
