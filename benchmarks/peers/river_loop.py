"""The usual first attempt: poll, json.loads, and one rolling statistic, here the expected accuracy."""

import json

from river import stats, utils

from benchmarks.peers.progress import Progress

MESSAGES_PER_MARK = 1000


def main() -> None:
    progress = Progress()
    consumer = progress.consumer()
    accuracy = utils.Rolling(stats.Mean, window_size=10_000)
    count = 0
    while progress.mark(count):
        for _ in range(MESSAGES_PER_MARK):
            if (message := consumer.poll(0.1)) is None:
                break
            score = json.loads(message.value() or b"")["score"]
            accuracy.update(max(score, 1 - score))
            count += 1
    progress.report()


if __name__ == "__main__":
    main()
