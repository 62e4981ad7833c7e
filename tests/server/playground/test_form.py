"""The playground's form: what it adds, keeps, hints at and refuses, in real Chromium."""

import json

from playwright.sync_api import expect

from logitsmith import Rules

from support.browser import IN_A_BROWSER, finished
from support.playground import DROP, PHONE, beside, compare, fill, is_in_view, reply
from support.scripted import Gated, wanting
from support.servers import serving_model

pytestmark = IN_A_BROWSER


def saved(page, folder):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(folder / "rules.json")
    return Rules.load(folder / "rules.json").to_json()


def second_tab(page):
    other = page.context.new_page()
    other.goto(page.url)
    return other


def test_a_field_is_shown_once_it_is_added_or_holds_something(visit, toy):
    page = visit(toy)
    expect(page.locator("form textarea:visible")).to_have_count(2)
    page.get_by_role("button", name="+ Counts").click()
    expect(page.locator("#counts")).to_be_focused()
    page.check("#finish")
    page.get_by_role("button", name="+ Regexes").click()
    page.reload()
    expect(page.locator("#counts")).to_be_visible()
    expect(page.locator("#regex")).to_be_hidden()


def test_detectors_with_exceptions_and_a_scope(visit, toy, tmp_path):
    page = visit(toy)
    fill(page, "masked", "link")
    page.select_option("#on-detect", "ban")
    page.fill("#allow", "example.org")
    page.check("#allow-prompt")
    page.get_by_role("button", name="+ Scope").click()
    page.select_option("#scope", "links")
    page.fill("#pasted", "Paris: https://example.org/Paris or https://example.com")
    expect(page.locator("#matches mark")).to_have_text(["Paris", "https://example.com"])
    expected = Rules().ban(words=["Paris"], scope="links")
    expected = expected.ban(
        detect=["link"], allow=["example.org"], allow_from=["user"], scope="links"
    )
    assert saved(page, tmp_path) == expected.to_json()


def test_the_rules_that_acted_are_named(visit):
    with wanting("a| cat|.| Yes", "a| dog|.| Yes") as model, serving_model(model) as server:
        page = visit(server)
        own = json.dumps({"action": "halt", "words": ["Yes"], "name": "no yes"})
        compare(page, words="cat", regex="zebra", json=own)
        finished(page)
    acted = ["Ban words took back 1 match", "no yes halted at 1 match"]
    expect(page.locator("#acted li")).to_have_text(acted)


def test_each_tab_keeps_its_own_rules_and_a_later_visit_finds_both(visit, toy):
    first = visit(toy)
    first.fill("#words", "one")
    second = second_tab(first)
    for round_number in range(25):  # more than are set aside
        second.fill("#words", f"two {round_number}")
        first.fill("#words", f"one {round_number}")
    second.get_by_role("button", name="Cut clichés").click()
    first.reload()
    expect(first.locator("#words")).to_have_value("one 24")
    later = second_tab(first)
    found = set()
    for _ in range(3):
        later.click("#back")
        found.add(later.input_value("#words"))
    assert found == {"one 24", "two 24"}


def test_tabs_that_see_each_others_writes_late_lose_nothing(visit, toy):
    first = visit(toy)
    second = second_tab(first)
    second.evaluate("Storage.prototype.getItem = () => null")
    first.fill("#words", "one")
    second.fill("#words", "two")
    later = second_tab(first)
    expect(later.locator("#words")).to_have_value("two")
    later.click("#back")
    expect(later.locator("#words")).to_have_value("one")


def test_going_back_to_another_tabs_form_and_editing_it_keeps_both(visit, toy):
    first = visit(toy)
    first.fill("#words", "mine")
    second = second_tab(first)
    second.get_by_role("button", name="Cut clichés").click()
    second.click("#back")
    second.fill("#words", "changed")
    first.close()
    second.click("#back")
    expect(second.locator("#words")).to_have_value("mine")


def test_a_form_that_the_storage_refuses_can_still_be_gone_back_to(visit, toy):
    page = visit(toy)
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    page.fill("#words", "mine")
    page.get_by_role("button", name="Cut clichés").click()
    page.click("#back")
    expect(page.locator("#words")).to_have_value("mine")


def test_a_form_that_the_last_release_kept_opens(visit, toy):
    page = visit(toy)
    kept = {"current": {"fields": {"regex": "a+"}}, "isOwn": True}
    kept["aside"] = [{"fields": {"words": "owl"}, "list": None}]
    page.evaluate("kept => localStorage['logitsmith-playground'] = kept", json.dumps(kept))
    later = second_tab(page)
    expect(later.locator("#regex")).to_be_visible()
    later.click("#back")
    expect(later.locator("#words")).to_have_value("owl")


def test_rules_with_which_no_server_starts_are_not_saved(visit, toy):
    page = visit(toy)
    page.fill("#words", "Lyon")
    fill(page, "swaps", "Paris = Lyon")
    page.click("#save")
    expect(beside(page, "swaps")).to_contain_text("'Lyon' cannot be written")
    expect(page.locator(".remark")).to_have_count(1)


def test_the_right_key_clears_the_error_and_reads_the_kept_list(visit, scripted):
    with serving_model(scripted, api_key="sesame") as server:
        page = visit(server)
        page.fill("#key", "sesame")
        page.evaluate(DROP, ["owl"])
        expect(beside(page, "choose")).to_contain_text("bans 1 phrase")
        page.reload()
        expect(beside(page, "key")).to_contain_text("needs its API key")
        page.fill("#key", "sesame")
        expect(beside(page, "choose")).to_contain_text("bans 1 phrase")
        expect(page.locator("#snippet")).to_contain_text("owl")
        assert "needs its API key" not in page.inner_text("main")


def test_a_corrected_field_loses_its_error_and_a_removed_list_its_tokens(visit, toy):
    page = visit(toy)
    page.evaluate(DROP, ["owl"])
    compare(page, classes="Klingon")
    expect(beside(page, "classes")).to_be_visible()
    page.fill("#classes", "")
    expect(beside(page, "classes")).to_have_count(0)
    expect(page.locator("[aria-invalid]")).to_have_count(0)
    expect(page.locator("#selected")).to_contain_text("owl")
    page.click("#forget")
    expect(page.locator("#selected")).to_have_text("No rules yet.")


def test_arrows_and_quotes_mean_what_they_seem_to(visit, toy, tmp_path):
    page = visit(toy)
    page.fill("#words", '"Paris"\n“big owl”\n"a", "b"')
    fill(page, "swaps", 'cat => dog\n"hen" -> "fox"\nup → down')
    expected = Rules().ban(words=["Paris", "big owl", '"a", "b"']).replace("dog", words=["cat"])
    expected = expected.replace("fox", words=["hen"]).replace("down", words=["up"])
    assert saved(page, tmp_path) == expected.to_json()
    expect(beside(page, "words").first).to_contain_text("Give each its own line")


def test_the_format_menu_and_stop_keep_the_keyboards_focus(visit):
    with wanting("one| two| three") as model, serving_model(model) as server:
        page = visit(server)
        page.evaluate(DROP, ["big owl"])
        page.focus("#format")
        page.select_option("#format", "rules")
        expect(page.locator(".remark.error")).to_be_visible()
        expect(page.locator("#format")).to_be_focused()
        page.click("#forget")
        gate = model.engine.script = Gated(model.engine.script, after=2)
        compare(page)
        page.focus("#stop")
        page.keyboard.press("Enter")
        expect(page.locator("#stop")).to_be_disabled()
        expect(page.locator("#run")).to_be_focused()
        gate.open()


def test_on_a_phone_the_odds_cover_the_reply_only_when_they_are_asked_for(visit):
    lines = "|".join(f" line {number}\n" for number in range(40))
    with wanting(f" cat|{lines}", f" dog|{lines}") as model, serving_model(model) as server:
        page = visit(server, viewport=PHONE)
        compare(page, words="cat")
        finished(page)
    assert reply(page, "ruled").startswith(" dog")
    assert not is_in_view(page, "#odds .drawn")
    page.locator("#ruled .token").first.click()
    assert is_in_view(page, "#odds .drawn")
    page.click("#close-odds")
    assert not is_in_view(page, "#odds .drawn")


def test_counts_are_read_as_people_write_them(visit, toy, tmp_path):
    page = visit(toy)
    page.fill("#words", "")
    lines = ["Max 90 words", "3-5 bullets", "under 20 words per sentence", "over 1 line"]
    fill(page, "counts", "\n".join([*lines, "no more than 1,000 characters"]))
    expected = Rules().count("words", max=90).count("bullets", min=3, max=5)
    expected = expected.count("words", max=19, per="sentence").count("lines", min=2)
    assert saved(page, tmp_path) == expected.count("characters", max=1000).to_json()
