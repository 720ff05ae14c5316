"""What keeps one borrower's session from the next: the rules, for each family of databases.

Each rule is an `async def` that does no I/O of its own. It awaits a few steps (`call`, `query`,
`execute` and some of a family's own), which the classes in `_drivers` supply. With a blocking
driver no step suspends, so a rule runs to its end without an event loop.
"""
