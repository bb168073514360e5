"""What a scheduler sees, and proposes."""


class Cycle:
    pass
