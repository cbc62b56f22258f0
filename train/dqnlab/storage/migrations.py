"""A checkpoint of an earlier format, in today's layout."""

from typing import Any

_LEARNER_KEYS = ("counters", "tensors", "streams", "observations", "replay")


def upgraded(checkpoint: dict[str, Any]) -> dict[str, Any]:
    return _from_format_2(checkpoint) if checkpoint["format"] < 3 else checkpoint


def _from_format_2(old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has the same layout."""
    session, own, judge = old["session"], old["session"]["own"], old["session"]["judge"]
    steps = session["counters"]["num_timesteps"]
    rule = judge | {"met_at": judge["solved_at"], "evaluated_at": steps, "episode_steps": 0.0}
    copies = [{"episode": env, "visits": env["visits"]} for env in session["envs"]]
    trainer = {
        "learner": {key: session[key] for key in _LEARNER_KEYS} | {"diverged": own["diverged"]},
        "envs": {"copies": copies, "returns": session["returns"], "statistics": []},
        "averaging": {"weights": session["weights"], "updated_at": steps},
        "evaluation": {"rule": rule, "history": own["history"], "due_at": session["next_evaluation"]},
        "seconds": own["seconds"],
    }
    return {"trainer": trainer, "settings": {}} | {key: old[key] for key in ("seconds", "exact", "value_frames")}
