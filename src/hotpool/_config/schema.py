"""What is declared about an option, and the look-up of options by name."""

from hotpool._config.kinds import Restriction
from hotpool._config.rules import Rule


class Option:
    """The values that an option accepts, and the kinds of pool that refuse it.

    `foreign` is what other pools call it, as `normalize` spells names, with spaces between them.
    Those names are not accepted, but the error for one suggests this option.
    """

    def __init__(self, rule: Rule, *restrictions: Restriction, foreign: str = "") -> None:
        self.rule = rule
        self.restrictions = restrictions
        self.foreign_names = foreign.split()


def normalize(name: str) -> str:
    """A name in lower case and without separators, which is the same however it was spelled."""
    return "".join(filter(str.isalnum, name.lower()))


class Schema:
    """All the options. `own_names` and `foreign_names` map normalized names to real ones."""

    def __init__(self, options: dict[str, Option]) -> None:
        self.options = options
        self.rules = {name: option.rule for name, option in options.items()}
        self.own_names = {normalize(name): name for name in options}
        self.foreign_names = {
            foreign: name for name, option in options.items() for foreign in option.foreign_names
        }

    def check(self, name: str, value: object) -> object:
        """Return `value` as a config stores it, or raise an error that says what `name` allows."""
        rule = self.rules.get(name)
        if rule is None:
            raise self.unknown_option(name)
        return rule.check(name, value)

    def unknown_option(self, name: str) -> TypeError:
        """The error for a name that is no option, with the likeliest one that was meant."""
        import difflib

        meant = self.foreign_names | self.own_names
        if nearest := difflib.get_close_matches(normalize(name), meant, n=1, cutoff=0.7):
            return TypeError(f"unknown option {name!r}; did you mean {meant[nearest[0]]!r}?")
        return TypeError(f"unknown option {name!r}; the options are {', '.join(self.options)}")
