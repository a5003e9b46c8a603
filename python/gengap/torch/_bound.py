"""What a wrapper's certificate comes to."""

import json
import math
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Bound:
    """A limit on the true error of the model's present weights, in eval mode."""

    id: str
    standing: Literal["certified", "estimate", "refuted", "not-applicable"]
    value: float | None
    """None if the bound does not apply."""
    reason: str | None
    """Why it is not certified."""
    terms: dict[str, Any]
    """The numbers that it was worked out from."""

    @classmethod
    def from_json(cls, text: str) -> "Bound":
        fields = json.loads(text)
        return cls(fields["id"], fields["standing"], fields.get("value"), fields.get("reason"), fields.get("terms", {}))

    def __str__(self) -> str:
        if self.standing != "certified" or self.value is None:
            return f"{self.id}: {self.standing}: {self.reason}"
        return f"{self.id}: the true error is at most {math.ceil(self.value * 1e4) / 1e4:.4f}"
