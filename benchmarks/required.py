"""Whether `require` gets its words said, and how often it has to write them in."""

from benchmarks.peers import Setup
from benchmarks.rounds import row
from logitsmith import Model, Rules

from support.oracle import has_phrase

MODEL, TOKENS = "HuggingFaceTB/SmolLM2-360M-Instruct", 64
# A topic, and the words that a sentence about it must have.
CASES = """
a picnic: blanket, ants | a storm at sea: captain, mast, wave | a job interview: tie, nervous
a library: whisper, shelf, dust | a birthday: candle, grandmother | a train journey: window, ticket
a garden in spring: spade, worm, tulip | a football match: referee, mud, whistle, crowd
a lost dog: collar, poster | a bakery: flour, dawn, oven | a mountain walk: boots, fog, summit
a school exam: pencil, clock | a wedding: ring, rain, uncle, dance | a museum: guard, statue
a power cut: torch, fridge, neighbour | a market: apples, coins, shout | a hospital: nurse, corridor
a campfire: guitar, smoke, stars | moving house: boxes, piano, stairs, van | a desert: camel, thirst
a concert: violin, applause, silence | a farm: tractor, fence, goat | an airport: passport, delay
a painter: canvas, blue, ladder | a snowy morning: shovel, gloves | a detective: letter, key, cellar
a fishing trip: boat, patience, trout, lake | a late parcel: refund, apologize
a new phone: battery, screen, pocket | a beach: towel, crab | a castle: moat, knight, banner
a traffic jam: horn, radio, coffee | a chess game: queen, mistake | a zoo: keeper, penguin, bucket
an astronaut: helmet, Earth, homesick | a haircut: mirror, scissors | a river: bridge, otter, reeds
a software bug: server, midnight, log, fix | a first bicycle: knee, father
a restaurant: waiter, soup, bill | a thunderstorm: cat, sofa, flash | a marathon: blister, medal
a carpenter: oak, saw, table, glue | a night shift: factory, sandwich | an old photo: attic, sister
a bank: queue, loan, signature | an autumn park: leaves, bench, squirrel, scarf
a science lesson: magnet, teacher | a lighthouse: lamp, gulls, rocks | a hotel: pillow, lift, view
"""


def cases() -> list[tuple[str, list[str]]]:
    pairs = (case.split(":") for line in CASES.strip().splitlines() for case in line.split("|"))
    return [(topic.strip(), words.strip().split(", ")) for topic, words in pairs]


def words(setup: Setup) -> None:
    """Prints every reply too, since only reading them tells whether they are sentences."""
    figures = []
    with Model.load(MODEL, threads=setup.threads) as model:
        for name, is_required in (("The prompt alone", False), ("With `require`", True)):
            complete = written_in = 0
            for seed, (topic, wanted) in enumerate(cases()):
                rules = Rules([{"action": "require", "words": [word]} for word in wanted])
                reply = model.chat(
                    f"Write one sentence about {topic}. Use these words: {', '.join(wanted)}.",
                    rules=rules if is_required else None,
                    max_tokens=TOKENS,
                    temperature=0.7,
                    min_p=0.05,
                    seed=seed,
                )
                complete += all(has_phrase(reply.text, word) for word in wanted)
                written_in += any(w.code == "requirement_written_in" for w in reply.warnings)
                print(seed, wanted, repr(reply.text), flush=True)
            figures.append((name, f"{complete} of {len(cases())}", written_in))
    print()
    row("Replies", "With every word", "Last resort")
    for line in figures:
        row(*line)
