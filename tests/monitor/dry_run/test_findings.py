import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from core.errors import InputError
from monitor.dry_run import sampling

DAY_MS = 86_400_000
COMMAND = Path(sys.executable).with_name("cbpe-monitor")
SCORES = np.random.default_rng(1).beta(1, 6, 400).round(4).tolist()


def reference(bench, flip=False):
    rng = np.random.default_rng(2)
    scores = rng.beta(1, 6, 2000)
    rows = zip(1 - scores if flip else scores, rng.random(2000) < scores, strict=True)
    (bench.folder / "holdout.csv").write_text("score,label\n" + "".join(f"{s},{int(y)}\n" for s, y in rows))
    return "holdout.csv"


def test_a_sound_stream_is_described_and_nothing_is_stored(bench):
    bench.send("scores", [{"score": 0.5, "version": "old", "kind": "score"}] * 400, age_ms=60_000)
    good = [{"id": n, "score": s, "version": "v1", "country": "de", "kind": "score"} for n, s in enumerate(SCORES)]
    bench.send("scores", [*good[:188], *[{"kind": "view"}] * 8, *[{"kind": "score", "score": "high"}] * 4])
    outcome = bench.check(reference=reference(bench), segments=["country"], predictions={"filter": {"kind": "score"}})
    assert outcome.works and "0 problems, 0 warnings" in outcome.text
    assert "Sampled 200 records of about 600" in outcome.text
    assert "188 rows read, 4 rejected, 8 messages filtered out" in outcome.text
    assert "Versions: 'v1' 188\n" in outcome.text and "Segment country: 'de' 188" in outcome.text
    assert re.search(r"Rejected as bad_score: 4, such as partition \d offset \d+: score is 'high'", outcome.text)
    assert "kind is 'view', and not 'score'" in outcome.text
    assert {path.name for path in bench.folder.iterdir()} == {"monitor.toml", "holdout.csv"}


def test_the_sample_is_bounded_in_size(bench, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_BYTES", 100_000)
    bench.send("scores", [{"score": 0.5, "padding": "x" * 1000}] * 400)
    text = bench.check().text
    assert "The limit on size cut" in text and 90 < int(re.search(r"Sampled (\d+)", text)[1]) <= 100


def test_class_labels_as_scores(bench):
    bench.send("scores", ({"score": n % 2} for n in range(40)))
    assert "look like class labels" in bench.check().text


def test_the_wrong_class_in_the_reference(bench):
    bench.send("scores", ({"score": s} for s in SCORES))
    text = bench.check(reference=reference(bench, flip=True)).text
    assert "does not resemble the stream" in text and "1 - score does" in text and "positives lower" in text


def test_versions_with_no_calibrator(bench):
    bench.send("scores", ({"score": s, "version": "v1"} for s in SCORES[:100]), age_ms=1000)
    bench.send("scores", ({"score": s, "version": "v2"} for s in SCORES[:100]))
    some, none = bench.check(reference=reference(bench)), bench.check(assume_calibrated=False)
    assert some.works and "warning: no calibrator, and so no estimates, for version 'v2';" in some.text
    assert not none.works and "'v1', 'v2'" in none.text


def test_a_zone_that_puts_events_in_the_future_stops_estimates(bench):
    local = (datetime.now(UTC) + timedelta(hours=5, minutes=30)).replace(tzinfo=None).isoformat()
    bench.send("scores", ({"score": s, "timestamp": local} for s in SCORES[:40]))
    outcome = bench.check()
    assert not outcome.works and "5.5 h ahead" in outcome.text
    assert bench.check(**outcome.suggested).works


def test_unreadable_times_and_a_missing_segment(bench):
    good = {"timestamp": "Tuesday", "sent_ms": bench.now_ms, "user": {"country": "de"}}
    bench.send("scores", ({"score": s, **good} for s in SCORES[:40]))
    outcome = bench.check(segments=["country"])
    assert not outcome.works and outcome.suggested["predictions"]["timestamp"] == "sent_ms"
    assert "has the segment 'country'; they do have 'user.country'" in outcome.text


def test_labels_one_and_two(bench):
    bench.send("scores", ({"id": n, "score": s} for n, s in enumerate(SCORES[:40])))
    bench.send("truth", ({"id": n, "label": 1 + (n % 5 == 0)} for n in range(40)))
    assert "set `positive` to one of '1', '2'" in bench.check(labels={}).text


def test_labels_that_run_against_the_scores(bench):
    scores = np.linspace(0, 1, 120)
    words = np.where(np.random.default_rng(3).random(120) < scores, "spam", "ham").tolist()
    bench.send("scores", ({"id": n, "score": s, "label": words[n]} for n, s in enumerate(scores.tolist())))
    bench.send("truth", ({"id": n, "label": word} for n, word in enumerate(words)))
    for way in {}, {"labels": {}}:
        assert "rows labelled 'ham' have the lower scores" in bench.check(positive="ham", **way).text
    assert "0 warnings" in bench.check(positive="spam", labels={}).text


def test_classes_in_the_wrong_order(bench):
    rng = np.random.default_rng(4)
    vectors = rng.dirichlet([0.5] * 3, 150).tolist()
    bench.send("scores", ({"score": p, "label": "abc"[rng.choice(3, p=p)]} for p in vectors))
    right, wrong = (bench.check(classes=[*"abc"], predictions={"score_classes": [*each]}) for each in ("abc", "bac"))
    assert "0 warnings" in right.text and "check `score_classes`" in wrong.text


def test_the_winners_score_taken_for_the_positive_class(bench):
    bench.send("scores", ({"label": int(s > 0.3), "score": max(s, 1 - s)} for s in SCORES[:100]))
    assert "whichever class won" in bench.check().text
    assert "whichever class won" not in bench.check(predictions={"score": "$value"}).text


def test_labels_that_are_all_positive(bench):
    bench.send("scores", ({"id": n, "score": s} for n, s in enumerate(SCORES[:60])))
    bench.send("truth", ({"id": n, "label": 1} for n in range(60)))
    assert "set `positives_only`" in bench.check(labels={}).text
    assert "0 warnings" in bench.check(labels={"positives_only": True, "maturity": "1d"}).text


def test_late_labels_are_found_without_reading_everything(bench):
    bench.send("scores", ({"id": n, "score": 0.3} for n in range(6000)), age_ms=2 * DAY_MS)
    bench.send("scores", ({"id": n, "score": 0.3} for n in range(6000, 20_000)))
    bench.send("truth", ({"id": n, "label": n % 2} for n in [*range(1000, 2500, 10), *range(-50, 0)]))
    part, whole = (bench.check(labels={"horizon": "3d"}, search=most).text for most in (12_000, 10**6))
    assert "150 of 200 labels (75%) find their prediction, 2 d later" in part
    assert re.search(r"Only 11,\d+ of the topic's 20,000 records were searched", part)
    assert "150 of 200" in whole and "All that the topic of predictions holds was searched" in whole
    assert "150 come later than `horizon`" in bench.check(labels={"horizon": "1d"}).text


@pytest.mark.parametrize(
    ("ours", "theirs", "cause", "path"),
    [
        ("{}", "{:016x}", "hexadecimal", "id.hex()"),
        ("req-{}", "{}", "start with 'req-'", None),
        ("a{:x}", "A{:X}", "lower case", None),
        ("{}", "7{}3", "few labels find their prediction", None),
    ],
)
def test_ids_that_do_not_match(bench, ours, theirs, cause, path):
    numbers = [0xABCDEF012345 + n * 7919 for n in range(40)]
    bench.send("scores", ({"id": ours.format(n), "score": 0.3} for n in numbers))
    bench.send("truth", ({"id": theirs.format(n), "label": 1} for n in numbers))
    outcome = bench.check(labels={})
    assert "0 of 40 labels" in outcome.text and cause in outcome.text
    assert all(any(form.format(n) in outcome.text for n in numbers) for form in (ours, theirs))
    assert outcome.suggested.get("labels", {}).get("id") == path


def test_users_text_stays_text_and_credentials_are_not_offered(bench):
    odd = "\x1b[2J[red]\nPROBLEM"
    messages = (({"\x9b2J[red] prob": s, "version": odd}, {"authorization": f"Bearer s3cret{s}"}) for s in SCORES[:40])
    bench.send("scores", messages)
    outcome = bench.check(labels={})
    assert (
        not {"\x1b", "\x9b"} & set(outcome.text)
        and "\nPROBLEM" not in outcome.text
        and "authorization" not in outcome.text
    )
    assert bench.check(**outcome.suggested).works


@pytest.mark.parametrize(
    ("top", "model", "said"),
    [
        ({}, {"reference": "absent.csv"}, "absent.csv"),
        ({}, {"segment_metrics": ["luck"]}, "luck"),
        ({}, {"metrics": {"mine": {"function": "absent.py:mine"}}}, "mine"),
        ({"dead_letters": "scores"}, {}, "never end"),
        ({"registry": {"url": "nowhere"}}, {}, "https://"),
    ],
)
def test_what_run_refuses_is_refused(bench, top, model, said):
    with pytest.raises(InputError, match=said):
        bench.check(top, **model)


def test_the_command_with_options_alone(bench):
    def check(*arguments):
        return subprocess.run([COMMAND, "check", *arguments], cwd=bench.folder, capture_output=True, text=True)

    bench.send("scores", ({"proba": s} for s in SCORES))
    first = check("--brokers", bench.broker.address, "--topic", "scores", "--assume-calibrated")
    assert first.returncode == 1, first.stderr
    (bench.folder / "new.toml").write_text(first.stdout.partition("check that:\n")[2].rpartition("\n\n")[0])
    assert check("new.toml").returncode == 0
    assert check("new.toml", "--topic", "scores").returncode == 2
    assert [path.name for path in bench.folder.iterdir()] == ["new.toml"]


def test_an_empty_topic_and_an_unfit_state_folder(bench):
    outcome = bench.check({"state": "monitor.toml/state"})
    assert not outcome.works and "the state cannot be kept" in outcome.text and "the topic is empty" in outcome.text
