"""Write four realistic logs and 20 questions about them, for `reread eval qa`.

    python -m perf.query_logs FOLDER

Each answer is counted from the events as they are made, so no code of reread has a part in it.
"""

import json
import random
import sys
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

ENTRIES = 20_000
PEOPLE = ["alice", "bob", "carol", "dave", "erin", "frank"]
PATHS = ["/api/orders", "/api/cart", "/login", "/search"]


def events(seed):
    """Each event has every field, and each log prints some of them."""
    rng, at = random.Random(seed), datetime(2031, 3, 14, 9)
    for _ in range(ENTRIES):
        at += timedelta(milliseconds=rng.randint(1, 4000))
        yield SimpleNamespace(
            at=at,
            kind=rng.choices(range(4), [70, 15, 10, 5])[0],
            user=f"u{rng.randint(1, 900):04}",
            person=rng.choices(PEOPLE, [2, 3, 9, 4, 1, 2])[0],
            ip=f"10.{rng.randint(0, 3)}.0.{int(rng.expovariate(0.1)) % 250 + 1}",
            method=rng.choice(["GET", "GET", "POST"]),
            path=rng.choices(PATHS, [2, 5, 1, 3])[0],
            status=rng.choices([200, 302, 404, 500], [85, 5, 7, 3])[0],
            size=rng.randint(200, 9000),
            port=rng.randint(2000, 60_000),
            error=rng.choice(["KeyError", "TimeoutError", "TimeoutError"]),
        )


def commonest(values):
    return Counter(values).most_common(1)[0][0]


def app_log(all):
    def line(e):
        return (
            f"{e.at:%Y-%m-%d %H:%M:%S},{e.at.microsecond // 1000:03} "
            + [
                f"INFO [http] {e.method} {e.path} by {e.user} returned {e.status} in {e.size}ms",
                f"INFO [cache] refreshed key=k{e.port % 50}",
                f"WARNING [db] slow query for {e.person} took {e.size / 1000:.3f} s",
                f"ERROR [jobs] job {e.port} failed for {e.person}\nTraceback (most recent call last):\n"
                f'  File "worker.py", line 31, in run\n{e.error}: no result',
            ][e.kind]
        )

    requests, failures = [e for e in all if e.kind == 0], [e for e in all if e.kind == 3]
    return map(line, all), {
        "How many distinct users hit a 500 after 14:00?": len(
            {e.user for e in requests if e.status == 500 and e.at.hour >= 14}
        ),
        "How many errors were logged?": len(failures),
        "Whose jobs failed most often?": commonest(e.person for e in failures),
        "How many jobs failed with a TimeoutError?": sum(e.error == "TimeoutError" for e in failures),
        "How many requests took longer than 8000 ms?": sum(e.size > 8000 for e in requests),
    }


def auth_log(all):
    def line(e):
        return (
            f"{e.at:%b %d %H:%M:%S} web1 sshd[{e.size}]: "
            + [
                f"Failed password for {e.person} from {e.ip} port {e.port} ssh2",
                f"Accepted publickey for {e.person} from {e.ip} port {e.port} ssh2",
                f"Connection closed by {e.ip} port {e.port} [preauth]",
                f"pam_unix(sshd:session): session closed for user {e.person}",
            ][e.kind]
        )

    failed, accepted = [e for e in all if e.kind == 0], [e for e in all if e.kind == 1]
    return map(line, all), {
        "How many failed password attempts were there?": len(failed),
        "Which IP address had the most failed passwords?": commonest(e.ip for e in failed),
        "How many times did dave log in successfully?": sum(e.person == "dave" for e in accepted),
        "From how many different addresses was a key accepted?": len({e.ip for e in accepted}),
        "How many connections were closed before 12:00?": sum(e.kind == 2 and e.at.hour < 12 for e in all),
    }


def access_log(all):
    def line(e):
        request = f'"{e.method} {e.path} HTTP/1.1" {e.status} {e.size}'
        return f'{e.ip} - - [{e.at:%d/%b/%Y:%H:%M:%S} +0100] {request} "-" "Mozilla/5.0 (X11; Linux x86_64)"'

    return map(line, all), {
        "How many requests got a 404?": sum(e.status == 404 for e in all),
        "Which page was requested most?": commonest(e.path for e in all),
        "How many bytes were sent in total for POST requests?": sum(
            e.size for e in all if e.method == "POST"
        ),
        "How many different clients requested /login?": len({e.ip for e in all if e.path == "/login"}),
        "How many server errors were there between 10:00 and 11:00?": sum(
            e.status == 500 and e.at.hour == 10 for e in all
        ),
    }


def json_log(all):
    def line(e):
        level, message = [
            ("info", "order placed"),
            ("info", "order shipped"),
            ("warn", "card declined"),
            ("error", "sync failed"),
        ][e.kind]
        order = {"customer": e.person, "cents": e.size}
        return json.dumps({"time": f"{e.at.isoformat()}Z", "level": level, "msg": message, "order": order})

    placed = [e for e in all if e.kind == 0]
    return map(line, all), {
        "How many cards were declined?": sum(e.kind == 2 for e in all),
        "Which customer placed the most orders?": commonest(e.person for e in placed),
        "What is the total in cents of the orders that erin placed?": sum(
            e.size for e in placed if e.person == "erin"
        ),
        "How many errors came after 17:00?": sum(e.kind == 3 and e.at.hour >= 17 for e in all),
        "How many orders over 8500 cents were shipped?": sum(e.kind == 1 and e.size > 8500 for e in all),
    }


LOGS = {"app.log": app_log, "auth.log": auth_log, "access.log": access_log, "shop.jsonl": json_log}


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "questions.jsonl").open("w") as file:
        for seed, (name, make) in enumerate(LOGS.items()):
            lines, answers = make([*events(seed)])
            (folder / name).write_text("".join(f"{line}\n" for line in lines))
            for number, (question, answer) in enumerate(answers.items(), 1):
                row = {
                    "id": f"{name}-{number}",
                    "question": question,
                    "answer": str(answer),
                    "document": name,
                }
                print(json.dumps(row), file=file)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
