"""Works the playground as its user does."""

MARKUP = '<img src=x onerror="document.title=1">'
DROP = """texts => {
    const dataTransfer = new DataTransfer();
    for (const text of texts) dataTransfer.items.add(new File([text], "slop.txt"));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""
IS_IN_VIEW = """element => {
    const {x, y, width, height} = element.getClientRects()[0];
    return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}"""
PHONE, DESKTOP = {"width": 375, "height": 667}, {"width": 1280, "height": 720}


def fill(page, name, text):
    """Adds the field first, if the form does not show it."""
    for field in page.locator(f"[data-add][hidden]:has(#{name})").all():
        page.get_by_role("button", name=f"+ {field.get_attribute('data-add')}").click()
    page.fill(f"#{name}", text)


def compare(page, **fields):
    page.check("#raw")
    for name, text in {"prompt": ">", "words": "", **fields}.items():
        fill(page, name, text)
    page.keyboard.press("Control+Enter")


def reply(page, pane):
    return "".join(page.locator(f"#{pane} .token:not(.end)").all_text_contents())


def odds(page):
    rows = page.locator("#odds tr:has(td)").all()
    cells = [
        [text.strip() for text in row.locator(".chip, .end, .bar, .verdict").all_text_contents()]
        for row in rows
    ]
    return {token: (before, after) for token, before, after in cells}


def beside(page, field):
    return page.locator(f".field:has(#{field}) .remark")


def choose(page, path):
    with page.expect_file_chooser() as chooser:
        page.click("#choose")
    chooser.value.set_files(path)


def is_in_view(page, selector):
    """Whether the middle of an element is on the screen, with nothing over it."""
    return page.locator(selector).first.evaluate(IS_IN_VIEW)
