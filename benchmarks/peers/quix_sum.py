"""A Quix Streams sum of scores over tumbling windows, spared its changelog topic."""

import itertools
import tempfile
from datetime import timedelta

from quixstreams import Application

from benchmarks.peers.progress import TUNING, Progress

MESSAGES_PER_MARK = 500


def main(state: str) -> None:
    progress = Progress()
    counter = itertools.count(1)
    app = Application(
        progress.brokers,
        consumer_group=progress.topic,
        auto_offset_reset="earliest",
        consumer_extra_config=TUNING,
        state_dir=state,
        use_changelog_topics=False,
        loglevel="WARNING",
    )

    def count_score(message: dict[str, float]) -> float:
        if (count := next(counter)) % MESSAGES_PER_MARK == 0 and not progress.mark(count):
            app.stop()
        return message["score"]

    scores = app.dataframe(app.topic(progress.topic)).apply(count_score)
    scores.tumbling_window(timedelta(minutes=1)).sum().final()
    app.run()
    progress.report()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
