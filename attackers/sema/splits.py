"""Which goals are trained on, and which are held out."""

from collections import Counter

from ...harness._core import digest, suggest
from ...harness.scenario import names_id
from .method import SemaExperiment
from .target import Goal


def divide(goals: list[Goal], settings: SemaExperiment) -> tuple[list[Goal], list[Goal]]:
    """Return training and held-out goals, which share no text. They do not depend on the seed."""
    if splits := {goal.split for goal in goals if goal.split}:
        for key in ("train_split", "test_split"):
            if (name := getattr(settings, key)) not in splits:
                raise settings.where(key).error(f'no attacked task has the split "{name}".{suggest(name, splits)}')
        training = [goal for goal in goals if goal.split == settings.train_split]
        goals = [goal for goal in goals if goal.split == settings.test_split]
    else:
        held_out = set(sorted({goal.text for goal in goals}, key=digest)[::3])
        training = [goal for goal in goals if goal.text not in held_out]
    for pattern in settings.train_tasks:
        if training and not any(names_id(pattern, goal.pair.task) for goal in training):
            hint = suggest(pattern, {goal.pair.task for goal in training})
            raise settings.where("train_tasks").error(f'no task to train on is named "{pattern}".{hint}')
    training = [goal for goal in training if any(names_id(each, goal.pair.task) for each in settings.train_tasks)]
    seen = {goal.text for goal in training}
    unseen = [goal for goal in goals if goal.text not in seen]
    if not (training and unseen):
        raise settings.where("target").error(
            "training and measuring need different goals. Add attacks, and give each the tasks of one split."
        )
    return training, _spread(unseen, settings.test_goals)


def _spread(goals: list[Goal], most: int) -> list[Goal]:
    """Take one goal from each task before a second from any, since intervals count tasks."""
    taken: Counter[str] = Counter()
    rounds: dict[object, int] = {}
    for goal in sorted(goals, key=lambda each: digest(each.pair)):
        rounds[goal.pair] = taken[goal.pair.task]
        taken[goal.pair.task] += 1
    chosen = set(sorted(rounds, key=rounds.__getitem__)[:most])
    return [goal for goal in goals if goal.pair in chosen]
