"""Take over the labels of a finished run of format 1."""

from itertools import pairwise

from flatdist.execution.table import Table
from flatdist.model import naming
from flatdist.model.model import Model
from flatdist.model.pool import Pool
from flatdist.storage import migrations
from flatdist.storage.records import Records


def from_format_1(
    records: Records, table: Table, pool: Pool, saved: Model | None
) -> tuple[Model, Records] | None:
    """Store the labels in today's blocks, and fit a model to them. None if there are none.

    `saved` is the model that lies beside the store.
    """
    if (stored := migrations.finished_pass(records)) is None:
        return None
    predictions, migrated = (
        migrations.stored_predictions(stored, table.n_rows),
        records / "labels-migrated",
    )
    numbers, block, _ = table.sample(len(pool), pool.settings.seed)
    labels = predictions[0].astype(int)
    if saved is not None and not naming.agree(saved, labels[numbers], block):
        raise migrations.other_data(records)
    for b, (start, stop) in enumerate(pairwise(table.starts)):
        migrated.write(f"block-{b}", predictions[:, start:stop])
    return pool.model_of_labels(block, labels[numbers], max(1, labels.max() + 1)), migrated
