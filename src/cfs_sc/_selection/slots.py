"""How a panel's slots are divided between included genes, the contrast and the context."""

from typing import NamedTuple


class Slots(NamedTuple):
    """The size of a panel and the rules for its context slots."""

    gene_count: int
    included_count: int = 0
    context_count: int | None = None  # `None`: the gains decide
    first_context_slot: int = 0  # it applies only without a `context_count`

    @property
    def has_context(self) -> bool:
        """Whether any slot may go to context."""
        return self.gene_count > self.first_context_slot if self.context_count is None else self.context_count > 0

    def is_context(self, slot: int) -> bool:
        """Spread the context slots evenly, so that each prefix of the panel is a good smaller panel."""
        free_count, index = self.gene_count - self.included_count, slot - self.included_count
        count = self.context_count or 0
        return (index + 1) * count // free_count > index * count // free_count
