"""Readies ads for definitions, which must see no secret, nothing that the site hides, and no harmful code."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import classad2

from shipper.classads.expressions import Evaluator
from shipper.classads.lines import join_strings, parse_lines
from shipper.classads.secrets import MASK, is_secret
from shipper.classads.values import Expression
from shipper.documents.pool import names_a_user, rules_for, statistic_pattern
from shipper.documents.site_rules import SiteRules
from shipper.metrics.selection import Selection
from shipper.settings.attributes import Attributes


def text_of(ad: Any) -> str:
    try:
        text: str = ad.printOld()
    except UnicodeDecodeError as error:
        text = error.object.decode(errors="replace")
    return text.removesuffix("\n")


def lines_of(ad: Any) -> list[str]:
    lines = text_of(ad).split("\n")
    return lines if len(lines) == len(ad) else join_strings(lines)


def defused(ads: Iterable[Any]) -> list[Any]:
    """Copies in which each expression is replaced by its value, or left out if it is not safe to evaluate."""

    evaluator = Evaluator(dict.get)

    def copy(text: str) -> Any:
        attributes = parse_lines(text.split("\n"))
        if code := {name: value for name, value in attributes.items() if isinstance(value, Expression)}:
            results = evaluator.values({name.lower(): value for name, value in attributes.items()}, code)
            attributes = {name: value for name, value in attributes.items() if name not in code} | results
        return classad2.ClassAd(attributes)

    return list(map(lru_cache(maxsize=256)(copy), map(text_of, ads)))


def attribute_names(ads: Iterable[Any]) -> set[str]:
    names: set[str] = set()
    for ad in ads:
        names.update(ad)
    return names


def conceal(
    ads: Selection, names: set[str], rules: Attributes, hidden: Callable[[str], bool] | None = None
) -> None:
    """Change the ads themselves. They have no attributes but `names`, and some are `hidden` already."""
    secrets = [name for name in names if is_secret(name)]
    for my_type in set(ads.column("MyType")):
        site = SiteRules(rules_for(str(my_type), rules))
        private = [name for name in names if site.hides(name) and not (hidden and hidden(name))]
        of_users = list(filter(names_a_user, names)) if site.hides("Owner") else []
        if secrets or private or of_users:
            # Jobs that are alike share one copy.
            distinct = {id(ad): ad for ad in ads.of_types(frozenset({str(my_type).lower()})).ads}
            for ad in distinct.values():
                _mask(ad, secrets)
                _hide(ad, private, site)
                _rename(ad, of_users, site)


def _value(ad: Any, name: str) -> Any:
    try:
        return ad.get(name)
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")


def _mask(ad: Any, secrets: list[str]) -> None:
    for name in secrets:
        if (value := _value(ad, name)) is not None and is_secret(name, value):
            ad[name] = MASK


def _hide(ad: Any, private: list[str], site: SiteRules) -> None:
    values = {name.lower(): value for name in private if (value := _value(ad, name)) is not None}
    for name in values:
        del ad[name]
    site.hide(values)
    ad.update(values)


def _rename(ad: Any, statistics: list[str], site: SiteRules) -> None:
    """A `Regex` would carry the user in `Owner_alice_JobsStarted` into a metric's name."""
    for name in statistics:
        if (value := _value(ad, name)) is not None:
            del ad[name]
            if found := statistic_pattern().fullmatch(name):
                owner = {"Owner": found["who"]}
                site.hide(owner)
                if owner:
                    ad[name[: found.start("who")] + owner["Owner"] + name[found.end("who") :]] = value
