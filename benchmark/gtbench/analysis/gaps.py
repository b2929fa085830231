"""What a cell's own records say about its gap to a published score. These are leads, not proofs."""

from gtbench._messages import plural
from gtbench.analysis.published import Versus, flagged
from gtbench.analysis.results import Results, Row

_WIDE_RANGE = 8  # points between a cell's best and worst run


def reasons(results: Results, versus: Versus, row: Row, dataset: str) -> list[str]:
    """None for a cell that is not flagged."""
    (ours, theirs), cell = versus.pairs[row, dataset], results.cell(row, dataset, versus.split)
    if cell is None or not flagged(ours - theirs):
        return []
    below, found = ours < theirs, []
    column = [one - other for (_, name), (one, other) in versus.pairs.items() if name == dataset]
    alike = sum(flagged(gap) and (gap < 0) == below for gap in column)
    if len(column) > 3 and 2 * alike > len(column):
        found.append(
            f"{alike} of the {len(column)} cells of this column are off in the same direction, which points to the "
            "data, the splits or the tuning as a whole."
        )
    low, high = min(cell.scores().values()), max(cell.scores().values())
    if low <= theirs <= high or high - low > _WIDE_RANGE:
        found.append(f"Our runs range from {low:.1f} to {high:.1f}, so the split and the seed matter much.")
    objectives = cell.trials.loc[cell.trials["status"] == "complete", "objective"]
    if not below and len(objectives) and objectives.min() <= theirs:
        found.append(
            f"Some of our own trials scored as low as {objectives.min():.1f}, so settings alone can explain it."
        )
    if below and cell.finished["hit_limit"].any():
        found.append("Some runs were stopped by the epoch limit.")
    if below and len(cell.trials):
        bounds = "; ".join(note[0].lower() + note[1:] for note in cell.notes if not note.startswith("Recorded"))
        found.append(f"It had {plural(cell.planned_trials, 'trial')}{bounds and f', with these limits: {bounds}'}.")
    return found or ["The records show no cause."]
