"""The adapter contract, as the conformance check words it."""

from enum import Enum


class Rule(Enum):
    TAKES_ANY_CALL = "It must take any conversation, and all that its capabilities declare"
    YIELDS_WHAT_IT_MAY = "It must yield only what its capabilities and the session allow"
    ENDS = "Every method must end, and stop when it is cancelled"
    CHANGES_NOTHING = "A reply that is thrown away must change nothing (keep state in the on_ hooks)"
    CLOSES_STREAMS = "It must close the model's stream when it stops reading (use contextlib.aclosing)"
    SURVIVES_THE_MODEL = "It must let a model's failure be known, and work again after it"
    KEEPS_TEXT_LITERAL = "Users' text must go through duplex.literal on its way to the model"
    LEAVES_NO_TASK = "It must leave no task behind (use session.spawn)"
    SHARES_NOTHING = "Calls must share no state"


class BrokenRuleError(Exception):
    def __init__(self, rule: Rule, evidence: str) -> None:
        super().__init__(evidence)
        self.rule = rule
