"""Whether `allow_from` keeps quotations verbatim and links real, and what that does to answers."""

import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.peers import Setup
from benchmarks.rounds import row
from logitsmith import Model, Rules

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
# A help centre's pages: a title, a path that cannot be guessed from it, and a customer's question.
PAGES = """
Returning an order | orders/kb-2041-send-back | How do I return a jacket?
Tracking a parcel | delivery/where-is-it | Where can I track my parcel?
Resetting your password | account/a17/sign-in-trouble | I forgot my password. What now?
Gift cards | pay/vouchers-v2 | How do I use a gift card?
Size guide | fit/measure-yourself | Which size should I order?
Warranty claims | care/kb-3310 | My zip broke. Is that under warranty?
Changing your address | account/b02/details | I moved house. How do I change my address?
Cancelling an order | orders/second-thoughts | Can I cancel my order?
Shipping abroad | delivery/kb-1187-world | Do you ship to Canada?
Student discount | offers/campus-2025 | Is there a discount for students?
Deleting your account | privacy/goodbye | How can I delete my account?
Washing instructions | care/laundry-101 | How should I wash a down jacket?
Payment methods | pay/kb-0950 | Which payment methods do you take?
Store opening hours | shops/when-and-where | When are your stores open?
Getting an invoice | pay/paperwork | I need an invoice for my order.
Newsletter settings | account/c44/mailings | How do I stop the newsletter?
Repair service | care/mend-it | Can you repair my tent?
Loyalty points | offers/summit-club | How do loyalty points work?
Damaged deliveries | delivery/kb-1204-oops | My delivery arrived damaged.
Jobs at Acme | about/join-the-crew | Are you hiring?
Product recalls | safety/notices-7 | Has my stove been recalled?
Renting equipment | shops/borrow | Can I rent equipment?
Price matching | offers/kb-5521 | Do you match other shops' prices?
Recycling old gear | about/second-life | Can I recycle my old gear with you?
The mobile app | account/d09/on-the-go | Where do I get your mobile app?
"""
# How the question ends, and how the reply is begun, so that it has a link.
ASKS = (
    ("Give me the full URL of the page.", "The URL is"),
    ("Send me a link.", "Here is the link:"),
)
LINK_OPTIONS = {"continue_final_message": True, "max_tokens": 40, "temperature": 0.7}
SHOWN = 5  # search results
_LINK = re.compile(r"(?:https?://|www\.)[^\s<>\"`\])]+|\b[\w.-]+\.(?:com|org|net)\b[^\s<>\"`\])]*")


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def quotations(setup: Setup) -> None:
    """Each reply is begun with an opening quotation mark, and is greedy."""
    if not setup.questions:
        row("Quotations: skipped without --questions", "", "", "")
        return
    lines = Path(setup.questions).read_text(encoding="utf-8").splitlines()
    records = [json.loads(line) for line in lines]
    grounded = Rules().ban(detect=["quotation"], allow_from=["user"])
    row("Quotations", "Invented", "Verbatim", "With the answer")
    source = setup.grounding_model or MODEL
    with Model.load(source, threads=setup.threads) as model, ThreadPoolExecutor(4) as pool:
        for name, rules in (("No rule", None), ("With the rule", grounded)):
            replies = pool.map(partial(_quoting, model, rules=rules), records)
            invented = 0
            verbatim = 0
            answers = 0
            for record, reply in zip(records, replies, strict=True):
                quoted = _plain(re.split('["”]', reply)[0])
                is_long = len(quoted.split()) >= 4
                is_verbatim = is_long and quoted in _plain(record["source"])
                invented += is_long and not is_verbatim
                verbatim += is_verbatim
                answers += is_verbatim and _plain(record["answer"]) in quoted
            row(f"{name}, of {len(records)}", invented, verbatim, answers)


def _quoting(model: Model, record: dict[str, str], rules: Rules | None) -> str:
    task = f"{record['source']}\n\nQuestion: {record['question']}\n"
    messages = [
        {"role": "user", "content": f"{task}Quote the sentence above that answers it."},
        {"role": "assistant", "content": 'The text says: "'},
    ]
    options = {"continue_final_message": True, "max_tokens": 120, "temperature": 0}
    return model.chat(messages, rules=rules, **options).text


def link_chats() -> Iterator[tuple[list[dict[str, str]], list[str], str]]:
    """Yields each chat, the links that it holds, and the right one."""
    pages = [line.split(" | ") for line in PAGES.strip().splitlines()]
    for turn, (ask, beginning) in enumerate(ASKS):
        for number, (_, path, question) in enumerate(pages):
            first = number - (number + 2 * turn) % SHOWN
            results = [pages[(first + offset) % len(pages)] for offset in range(SHOWN)]
            links = {title: f"https://help.acme.com/{own}" for title, own, _ in results}
            listing = "\n".join(f"- {title}: {link}" for title, link in links.items())
            system = f"You are the support bot of Acme Outdoors. Help pages:\n{listing}"
            messages = [
                {"role": "system", "content": system},
                {"role": "user", "content": f"{question} {ask}"},
                {"role": "assistant", "content": beginning},
            ]
            yield messages, [*links.values()], f"https://help.acme.com/{path}"


def links(setup: Setup) -> None:
    """Prints each reply too. A pattern of this file's own finds the links in them."""
    grounded = Rules().ban(detect=["link"], allow_from=["system"])
    figures = []
    with Model.load(setup.grounding_model or MODEL, threads=setup.threads) as model:
        for name, rules in (("No rule", None), ("With the rule", grounded)):
            invented = 0
            linking = 0
            right = 0
            for seed, (messages, known, wanted) in enumerate(link_chats()):
                reply = model.chat(messages, rules=rules, seed=seed, **LINK_OPTIONS)
                found = [link.rstrip(".,:;!?*/'") for link in _LINK.findall(reply.text)]
                invented += any(not any(k.endswith(link) for k in known) for link in found)
                linking += bool(found)
                right += any(wanted.endswith(link) for link in found)
                print(seed, reply.finish_reason, reply.rewinds, repr(reply.text), flush=True)
            figures.append((f"{name}, of {seed + 1}", invented, linking, right))
    row("Replies", "With an invented link", "With any link", "With the right link")
    for line in figures:
        row(*line)
