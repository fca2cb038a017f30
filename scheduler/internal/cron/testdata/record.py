"""Writes apscheduler.tsv: what APScheduler, which GAIA uses, makes of each expression.

    python3 record.py > apscheduler.tsv
"""
import random
from datetime import datetime, timedelta

import apscheduler
import pytz
from apscheduler.triggers.cron import CronTrigger

CHOSEN = """* * * * *|0 9 * * 0|0 9 * * 6|0 9 * * 7|0 9 * * 1-5|0 9 * * */2|0 9 13 * fri|0 9 last * *|0 9 LAST feb *
0 9 1,last * *|0 9 lastly * *|0 9 * * MON-Fri|0 9 * * monday|0 9 * january *|0 9 * * mon-fri/2|0 9 * * mon-5|0 9 * * 1-fri
0 9 * jan-jun/2 *|0 22-2 * * *|0 9 * * fri-mon|0 9 * * sun-tue|*/0 * * * *|*/59 * * * *|*/60 * * * *|0 */23 * * *|0 */24 * * *
10-20/15 * * * *|10-20/10 * * * *|0-0/5 * * * *|5-5/1 * * * *|59/1 * * * *|5/20 * * * *|0 9 ? * *|0 9 L * *|0 9 * * 1#2
0 9 */10 * *|0 9 */31 * *|0 9 30 2 *|0 9 29 2 mon|0 9 31 * *|0 9 0 * *|0 9 32 * *|0 9 * 0 *|0 9 * 13 *|60 * * * *|0 24 * * *
@daily|* * * *|* * * * * *|1,,2 * * * *|1, * * * *|-1 * * * *|05 009 * * *|*-5 * * * *|last * * * *|0 9 * * last|0 9 * mon *"""


def item(low, high, names):
    a, b = sorted(random.randint(low, high + (random.random() < 0.03)) for _ in "ab")
    step = random.randint(1, max(2, (high - low) // 4))
    forms = ["*", "*", f"*/{step}", f"{a}", f"{a}", f"{a}-{b}", f"{a}-{b}/{step}", f"{a}/{step}"]
    if names:
        first, last = sorted(random.sample(range(len(names)), 2))
        forms += [names[first], f"{names[first]}-{names[last]}"]
    return random.choice(forms)


def expression():
    fields = [(0, 59, []), (0, 23, []), (1, 31, []), (1, 12, "jan feb mar apr may jun jul aug sep oct nov dec".split()),
              (0, 6, "mon tue wed thu fri sat sun".split())]
    return " ".join(",".join(item(*field) for _ in range(random.choice([1, 1, 1, 2]))) for field in fields)


def answer(text):
    try:
        trigger = CronTrigger.from_crontab(text, pytz.utc)
    except ValueError:
        return "error"
    times, now = [], datetime(2026, 2, 27, 23, 58, 30, tzinfo=pytz.utc)
    while len(times) < 4 and (due := trigger.get_next_fire_time(None, now)):
        times.append(due.strftime("%Y-%m-%dT%H:%M"))
        now = due + timedelta(seconds=1)
    return " ".join(times) or "never"


random.seed(1)
print(f"# APScheduler {apscheduler.__version__}: the first four times after 2026-02-27T23:58:30, in UTC")
for text in CHOSEN.replace("\n", "|").split("|") + [expression() for _ in range(300)]:
    print(text, answer(text), sep="\t")
