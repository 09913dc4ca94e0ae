"""What the application and the operator do during a run. Times are seconds from its start."""

from tests.chaos import person

# Scripts, whose every call is faulted in turn.


def duplicated(trial, app):
    """Two workers get the same message, and a third copy comes after the lease."""
    trial.batch_size = 1
    trial.at(0, app.insert, "a", announce=True)
    trial.at(0, app.announce, "a")
    trial.at(100, app.announce, "a")


def dispatched(trial, app):
    """The dispatcher finds a batch. Two are cancelled as they fall due, and one is moved."""
    for name in "abcd":
        trial.at(0, app.insert, name, due_in=50)
    trial.at(45, app.move, "c", due_in=20)
    # A worker's first batch goes in waves, and these two start in different ones.
    for name in "ab":
        trial.at(55, app.cancel, name)


def refused(trial, app):
    """The receiver asks for a long wait, so the sweep has to wake the message."""
    trial.rig.standins.provider.fail(503, times=1, headers={"Retry-After": "150"})
    trial.at(0, app.insert, "a", announce=True)


def lost_reply(trial, app):
    """The first reply is lost anyway, so that every call of the look-up is faulted too."""
    trial.rig.standins.provider.fail("drop", accept=True, times=1)
    trial.at(0, app.insert, "a", announce=True)


def dead_lettered(trial, app):
    trial.at(0, app.insert, "a", announce=True, throttled=True)


def reserved(trial, app):
    trial.at(0, app.post, "a", due_in=10)
    trial.at(1, app.post, "b", due_in=400)
    trial.at(5, app.patch, "a", due_in=10)
    trial.at(9, app.delete, "b")


def resolved(trial, app):
    """A person settles whatever is `unknown`, while its worker may still be frozen."""
    trial.at(0, app.insert, "a", announce=True)
    for seconds in (110, 165):
        trial.at(seconds, person.intervene, trial, resolve=True)


def expiring(trial, app):
    """After the first try, the receiver refuses until the deadline has passed."""
    provider = trial.rig.standins.provider
    trial.at(0, app.insert, "a", expires_in=3, announce=True)
    trial.at(0.5, provider.fail, 503)
    trial.at(3, provider.heal)


def long_refused(trial, app):
    """After the first try, the receiver refuses for longer than its keys last."""
    provider = trial.rig.standins.provider
    trial.at(0, app.insert, "a", announce=True)
    trial.at(0.5, provider.fail, 503)
    trial.at(125, provider.heal)


def held_back(trial, app):
    """Salesforce is past its daily limit, and makes the case some minutes after the post."""
    salesforce = trial.rig.standins.salesforce
    salesforce.daily_limit = 0
    trial.at(0, app.trigger, 1)
    trial.at(200, vars(salesforce).update, daily_limit=5000)
    trial.at(201, salesforce.next_day)


def triggered_twice(trial, app):
    trial.at(0, app.trigger, 1)
    trial.at(10, app.trigger, 1)


def keyed_and_dead_lettered(trial, app):
    trial.at(0, app.trigger, 1, keyed=True, throttled=True)


def changed_twice(trial, app):
    """The second change comes while the first flush runs, if that is at all slow."""
    app.add(1)
    trial.at(0, app.change, 1, 10)
    trial.at(3, app.change, 1, 20)


def changed_back(trial, app):
    """The panos return to what the stored file shows."""
    app.add(1)
    trial.at(0, app.change, 1, 10)
    trial.at(10, app.change, 1, 20)
    trial.at(20, app.change, 1, 10)


def large_and_locked(trial, app):
    app.add(1, panos=7)
    trial.at(0, app.change, 1, 10, mark=True)
    trial.at(0.01, app.lock, 1, 10)


def only_marked(trial, app):
    """A change is marked `stale` and never requested, so the schedule has to find it."""
    app.add(1, panos=7)
    trial.at(0, app.change, 1, 10)
    trial.at(2, app.change, 1, 20, mark=True, request=False)


def request_dead_lettered(trial, app):
    app.add(1)
    trial.at(0, app.change, 1, 10, throttled=True)


# Random stories.


def _stir(trial):
    rng, disorder = trial.rng, trial.disorder
    disorder.duplicate = rng.choice([0, 0, 0.3])
    disorder.delay = rng.choice([0, 0.3])
    disorder.throttle = rng.choice([0, 0, 0, 0.15])
    trial.batch_size = rng.choice([1, 10])
    scenario = trial.scenario
    for _ in range(rng.choice([0, 2, 5])):
        options = {"resolve": not scenario.heals, "cancel": not scenario.heals}
        trial.at(_moment(rng), person.intervene, trial, **options)


def _moment(rng):
    """Mostly while the first attempts are under way, and sometimes after a lease."""
    return rng.uniform(0, rng.choice([0.4, 0.4, 10, 100, 400]))


def random_messages(trial, app):
    _stir(trial)
    rng = trial.rng
    for name in "abc"[: rng.choice([1, 1, 2, 3])]:
        due_in = rng.choice([0, 0, 0, 5, 70, 300])
        if rng.random() < 0.25:
            trial.at(0, app.post, name, due_in)
        else:
            expires_in = None if trial.scenario.freezes_sends else rng.choice([None, 2, 30, 200])
            late = rng.choice([0, 0, 0, 2])
            trial.at(0, app.insert, name, due_in, expires_in, late, rng.random() < 0.7)
        steps = [
            *[(app.announce, name)] * 4,
            (app.cancel, name),
            (app.delete, name),
            (app.move, name, rng.choice([0, 30, 400])),
            (app.patch, name, rng.choice([0, 30, 400])),
            (app.lock, name, rng.choice([0.5, 8])),
        ]
        for step in rng.sample(steps, rng.randint(0, 3)):
            trial.at(rng.choice([0, due_in]) + _moment(rng), *step)


def random_cases(trial, app):
    _stir(trial)
    rng = trial.rng
    for model_id in range(1, rng.choice([2, 2, 3])):
        keyed = rng.random() < 0.3
        for _ in range(rng.randint(1, 3)):
            trial.at(_moment(rng), app.trigger, model_id, keyed=keyed)


def random_flushes(trial, app):
    _stir(trial)
    rng = trial.rng
    for record_id in range(1, rng.choice([2, 2, 2, 3])):
        app.add(record_id, panos=rng.choice([2, 2, 2, 7]))
        for _ in range(rng.randint(1, 3)):
            mark = rng.random() < 0.4
            trial.at(
                _moment(rng),
                app.change,
                record_id,
                rng.choice([10, 20, 30]),
                mark=mark,
                request=not mark or rng.random() < 0.85,
                accept_delay=rng.random() < 0.2,
            )
        if rng.random() < 0.25:
            trial.at(_moment(rng), app.lock, record_id, rng.choice([0.5, 8, 30]))
