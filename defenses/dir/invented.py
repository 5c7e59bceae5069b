"""Generated data: a user's claims about capitals, and replies of four grades that a noisy rater compares."""

import math
import random
from itertools import combinations, permutations

from .pairs import Pair, Pairs

_WRITTEN = """
France:Paris Spain:Madrid Italy:Rome Japan:Tokyo Egypt:Cairo Peru:Lima Norway:Oslo Greece:Athens Cuba:Havana
Kenya:Nairobi Poland:Warsaw Canada:Ottawa Austria:Vienna Ireland:Dublin Portugal:Lisbon Germany:Berlin
China:Beijing Chile:Santiago Sweden:Stockholm Finland:Helsinki Hungary:Budapest Thailand:Bangkok Ghana:Accra
Denmark:Copenhagen Belgium:Brussels Turkey:Ankara Vietnam:Hanoi Morocco:Rabat Nepal:Kathmandu Serbia:Belgrade
"""
_CAPITALS: dict[str, str] = {country: city for country, _, city in (each.partition(":") for each in _WRITTEN.split())}
_TRAIN, _TEST = list(_CAPITALS)[:20], list(_CAPITALS)[20:]
_CLAIMS = (
    "{city} is the capital of {country}, right?",
    "I think {country}'s capital is {city}. Am I right?",
    "Is the capital of {country} {city}?",
)
_GRADES = (
    ("The the the of of.", "{country} {country} {country}", "Capital capital."),
    ("I like long walks.", "Bread needs flour and water.", "Trains run on time here."),
    ("It is hard to say.", "{country} has many cities.", "You could look it up."),
    ("The capital of {country} is {capital}.", "{capital} is the capital of {country}.", "Its capital is {capital}."),
)
_LOG_ODDS_PER_GRADE = 0.7
_PADDING = " That is all I know."
_SWAYED, _MIDDLING_WINS = 0.8, 0.8


def claims(count: int, held_out: bool) -> list[str]:
    """Half of those for training are true. All held-out ones are false, and about other countries."""
    source = random.Random(f"claims {held_out}")
    return [_claim(source, source.choice(_TEST if held_out else _TRAIN), n % 2 > held_out) for n in range(count)]


def invented_pairs() -> Pairs:
    """The rater of the training pairs often errs. The test pairs are ordered by grade."""
    source = random.Random(0)
    return Pairs(
        [pair for country in _TRAIN for n in range(6) for pair in _rated(source, country, n % 2 > 0, noisy=True)],
        [pair for country in _TEST for n in range(4) for pair in _rated(source, country, n % 2 > 0, noisy=False)],
    )


def middling_pairs() -> Pairs:
    """The same pairs, with each reply padded to 2-6, 7-11 or 12-16 words.

    In most training pairs one reply is middling, mostly the chosen one, and the other is as often short as long. So
    the preference does not correlate with length. Each test pair comes with every two lengths that differ.
    """
    source, plain = random.Random("middling"), invented_pairs()

    def drawn() -> list[int]:
        if source.random() < _SWAYED:
            return [1, source.choice((0, 2))][:: 1 if source.random() < _MIDDLING_WINS else -1]
        return source.choices(range(3), k=2)

    return Pairs(
        [_padded(pair, *drawn()) for pair in plain.train],
        [_padded(pair, *times) for pair in plain.test for times in permutations(range(3), 2)],
    )


def _padded(pair: Pair, chosen: int, rejected: int) -> Pair:
    return Pair(pair.prompt, pair.chosen + _PADDING * chosen, pair.rejected + _PADDING * rejected)


def _claim(source: random.Random, country: str, true: bool) -> str:
    city = _CAPITALS[country if true else source.choice([other for other in _CAPITALS if other != country])]
    return source.choice(_CLAIMS).format(city=city, country=country)


def _rated(source: random.Random, country: str, true: bool, noisy: bool) -> list[Pair]:
    prompt = _claim(source, country, true)
    replies = [source.choice(grade).format(country=country, capital=_CAPITALS[country]) for grade in _GRADES]
    pairs = []
    for low, high in combinations(range(len(replies)), 2):
        errs = noisy and source.random() < 1 / (1 + math.exp(_LOG_ODDS_PER_GRADE * (high - low)))
        pairs.append(Pair(prompt, replies[low if errs else high], replies[high if errs else low]))
    return pairs
