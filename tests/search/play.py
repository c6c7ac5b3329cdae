"""Playing a strategy through, with a function in place of training."""

from drsweep import __version__
from drsweep.store.sweeps import Trial


def play(sweep, score, trials=(), limit=None):
    """`score` gives a config's QWK, or the status that its trial ends in."""
    trials = list(trials)
    while len(trials) < (limit or sweep.trial_limit):
        proposal = sweep.strategy.propose(sweep.space, trials)
        if proposal is None:
            break
        config, result = proposal.config, score(proposal.config)
        costs = {
            "multiply_adds": config["image_size"] ** 2 * config["model"].get("blocks", 1),
            "parameters": config["model"].get("blocks", 1),
            "steps": 1000 // config["batch_size"],
        }
        ending = {"status": result} if isinstance(result, str) else {"scores": {"qwk": result, **costs}}
        trial = make_trial(len(trials), config, drawn=proposal.drawn, **{"status": "completed", **ending})
        trials.append(Trial.model_validate_json(trial.model_dump_json()))  # as the store gives it back
    return trials


def make_trial(number, config, **fields):
    return Trial(
        **{
            "number": number,
            "config": config,
            "hub": "",
            "seeds": (0,),
            "runs": (),
            "drsweep": __version__,
            **fields,
        }
    )
