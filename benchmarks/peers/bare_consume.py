"""The ceiling for any Python consumer: take batches of messages and never look inside them."""

import gc

from benchmarks.peers.progress import Progress

BATCH = 2000


def main() -> None:
    progress = Progress()
    consumer = progress.consumer()
    gc.disable()
    count = 0
    while progress.mark(count):
        count += len(consumer.consume(BATCH, 0.1))
    progress.report()


if __name__ == "__main__":
    main()
