"""Raw scores brought into 0 to 100."""

from moorage import MAX_SCORE, Column


def scaled_to_highest(scores: Column) -> Column | int:
    """Each score as a percentage of the highest, rounded down."""
    highest = int(scores.max())
    return scores * MAX_SCORE // highest if highest else 0
