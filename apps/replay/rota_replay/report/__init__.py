"""`rota report`: what a history itself says of use, bills, waste and shortage. Nothing is replayed.

`sources` finds the history, `ledger` makes columns of it, `figures` and `shortage` add them up, and
`sections` words the result for the terminal and for `page`.
"""
