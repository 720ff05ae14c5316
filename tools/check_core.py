"""Checks the rules of the core's layers. Its files share one namespace, so Cython cannot."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STRINGS_AND_COMMENTS = re.compile(r'"""[\s\S]*?"""|"(?:\\.|[^"\\\n])*"|#.*')
DEFINITION = re.compile(
    r"^(?:cdef |cpdef )?(?:class|struct|enum) (\w+)"
    r"|^(?:async def|def|cpdef|cdef)\b[^=(\n]*?(\w+)(?:\(| =|$)"
    r"|^    ([A-Z][A-Z_]+)(?: =.*| *)$",
    re.MULTILINE,
)
FUNCTION = re.compile(r"^cdef [^\n:=]*\(.*\n(?: .*\n|\n)*", re.MULTILINE)
RECORD = r"\b(?:ledger|subpool|slot|request|reservation|waiter|settings)\b"

# The rule, where it applies, and what breaks it.
RULES = [
    ("only the ledger takes its lock", r"(?!ledger/)", r"(?<![\w.])(?:un)?lock\("),
    (
        "only the ledger writes its records",
        r"runtime/|flows/|api/|context/(?!settings)",
        RECORD + r"(?:\.\w+|\[\w+\])+ *[-+|&^]?=(?!=)",
    ),
    (
        "a flow does not know its runtime",
        r"flows/",
        r"runtime\.has_tasks|(?:Task|Thread)\w+|THREADS|asyncio",
    ),
    (
        "no pointer depends on the order of fields",
        r"ledger/|deque/",
        r"<(?!\w+Object)\w+\*>\(?link\b",
    ),
]


def without_text(source: str) -> str:
    return STRINGS_AND_COMMENTS.sub(lambda match: "\n" * match[0].count("\n"), source)


def find_faults() -> Iterator[tuple[str, int, str]]:
    names = re.findall(r'include "src/core/(.*)"', (ROOT / "pool_core.pyx").read_text("utf-8"))
    sources = {name: (ROOT / "src/core" / name).read_text("utf-8") for name in names}
    code = {name: without_text(source) for name, source in sources.items()}
    home: dict[str, str] = {}
    for name in names:
        for match in DEFINITION.finditer(code[name]):
            home.setdefault(match[match.lastindex or 0], name)

    for place, name in enumerate(names):
        for number, line in enumerate(code[name].splitlines(), 1):
            # A call or a capitalised name; other words may be local variables.
            for word in re.findall(r"(?<![\w.])(?:[A-Z]\w+|\w+(?=\())", line):
                is_definition = re.search(rf"\b(?:cp?)?def\b[^=(]*\b{word}\(", line)
                if home.get(word) in names[place + 1 :] and not is_definition:
                    yield name, number, f"{word} is from {home[word]}, which comes later"
            for rule, where, breach in RULES:
                if re.match(where, name) and re.search(breach, line):
                    yield name, number, rule
        if name.startswith("ledger/") and name != "ledger/records.pxi":
            for match in FUNCTION.finditer(sources[name]):
                if not re.search(r"(?:Takes|Needs)\s+the\s+lock|No\s+lock", match[0]):
                    number = sources[name].count("\n", 0, match.start()) + 1
                    yield name, number, "say who holds the lock"


if __name__ == "__main__":
    faults = [f"src/core/{name}:{number}: {fault}" for name, number, fault in find_faults()]
    sys.exit("\n".join(faults) or None)
