"""`fastvfa train` and `fastvfa eval`."""

import argparse
from typing import Any

import gymnasium

import fastvfa as fv
from fastvfa.cli.options import (
    AddParser,
    add_json,
    add_plot,
    add_settings,
    count,
    named,
    plotting,
    read_settings,
    report,
)
from fastvfa.saving.atomic import check_not_an_input, check_writable

STEPS = 1_000_000

AGENTS: dict[str, type[fv.Agent]] = {
    "sarsa": fv.Sarsa,
    "expected-sarsa": fv.ExpectedSarsa,
    "q-learning": fv.QLearning,
    "true-online-sarsa": fv.TrueOnlineSarsa,
    "monte-carlo-control": fv.MonteCarloControl,
    "n-step-sarsa": fv.NStepSarsa,
    "lambda-return-sarsa": fv.LambdaReturnSarsa,
    "greedy-gq": fv.GreedyGQ,
    "swift-sarsa": fv.SwiftSarsa,
    "pgq": fv.PGQ,
    "dqn": fv.DQN,
    "pqn": fv.PQN,
    "stream-q": fv.StreamQ,
}


def add_agent(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--agent", type=named(AGENTS), help=f"{', '.join(AGENTS)}; default: sarsa")


def add_commands(add_parser: AddParser) -> None:
    parser = add_parser("train", help="train an agent in an environment, then score it")
    parser.add_argument("env", metavar="ENV", help="a Gymnasium id, such as MountainCar-v0")
    add_agent(parser)
    parser.add_argument(
        "--steps", type=count, help=f"default: {STEPS}, or what a resumed run has left"
    )
    add_settings(parser, "lam=0.8 'epsilon=Anneal(0.2, 0, 50000)'")
    parser.add_argument(
        "--out", metavar="FILE", help="save the agent here: every minute, at the end and on Ctrl-C"
    )
    add_plot(parser, "the learning curve")
    parser.add_argument("--resume", metavar="FILE", help="carry on with this saved agent")
    parser.add_argument("--log", metavar="FOLDER", help="write the run here for TensorBoard")
    parser.add_argument(
        "--eval-every", type=count, metavar="STEPS", help="score the greedy policy this often"
    )
    _add_scoring(parser)
    parser.set_defaults(run=_train)

    parser = add_parser("eval", help="score a saved agent")
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("env", metavar="ENV", nargs="?", help="default: the one it learned in")
    parser.add_argument("--video", metavar="FILE", help="record an episode, as MP4, WebM or GIF")
    _add_scoring(parser)
    parser.set_defaults(run=_eval)


def _add_scoring(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument(
        "--episodes", type=count, help="to score over; default: 100, or 10 if none ends"
    )
    add_json(parser)


def _load_agent(path: str) -> fv.Agent:
    agent = fv.load(path)
    if not isinstance(agent, fv.Agent):
        raise ValueError(f"{path} holds a {type(agent).__name__}; expected an agent")
    return agent


def _agent_to_train(options: argparse.Namespace) -> fv.Agent:
    if options.resume is None:
        kind: type[fv.Agent] = options.agent or fv.Sarsa
        return kind.for_env(options.env, **{"seed": options.seed} | read_settings(options.set))
    agent = _load_agent(options.resume)
    if options.set or options.agent not in (None, type(agent)):
        raise ValueError(
            "--resume keeps the saved agent's kind and settings; drop --agent and --set"
        )
    return agent


def _learn(agent: fv.Agent, options: argparse.Namespace) -> fv.History:
    steps, episodes = options.steps or STEPS, None
    if options.steps is None and 0 not in (left := (agent.steps_left, agent.episodes_left)):
        steps, episodes = left
    return agent.learn(
        options.env,
        steps,
        episodes=episodes,
        eval_every=options.eval_every,
        log=options.log,
        checkpoint=options.out,
    )


def _train(options: argparse.Namespace) -> None:
    if options.out is not None:
        check_writable(options.out)
    for model in filter(None, (options.resume, options.out)):
        check_not_an_input(options.plot, model, kind="agent")
    with plotting(options.plot, 1) as axes:
        agent = _agent_to_train(options)
        history = _learn(agent, options)
        if axes:
            fv.plot.learning_curves(history, ax=axes[0])

    score, score_line = _score(agent, options.env, options)
    result = {
        **score,
        "seed": agent.seed,
        "training_episodes": len(history),
        "training_reward_rate": history.reward_rate,
        "seconds": history.seconds,
        "steps_per_second": history.steps_per_second,
        "out": options.out,
    }
    if options.eval_every:
        result |= {"score_steps": history.score_steps.tolist(), "scores": history.scores.tolist()}
    speed_line = (
        f"{type(agent).__name__} on {options.env}: {history.total_steps:,} steps in "
        f"{history.seconds:.2f} s, {history.steps_per_second:,.0f} steps per second"
    )
    rate_line = f"Training: {history.reward_rate:.5g} reward per step; no episode ended"
    lines = [speed_line, *([] if len(history) else [rate_line]), *_curve_lines(history)]
    report(options, result, [*lines, score_line])


def _curve_lines(history: fv.History) -> list[str]:
    scores, steps = history.scores, history.score_steps
    if not len(scores):
        return []
    best = scores.argmax()
    return [
        f"Greedy scores along the way: first {scores[0]:.5g}, best {scores[best]:.5g} at step "
        f"{steps[best]:,}, last {scores[-1]:.5g}"
    ]


def _eval(options: argparse.Namespace) -> None:
    agent = _load_agent(options.file)
    env_id = options.env or agent.env_id
    # Gymnasium imports the module that an id names before a colon, and a file must not choose one.
    if not isinstance(env_id, str) or (":" in env_id and not options.env):
        raise ValueError(f"name the environment to score in: fastvfa eval {options.file} ENV")
    video, recorded = {}, []
    if options.video is not None:  # first, since it has the most ways to fail
        check_not_an_input(options.video, options.file, kind="agent")
        played = fv.record_video(agent, env_id, options.video, seed=options.seed)
        video = {"video": options.video}
        recorded = [
            f"Recorded {options.video}: {played.lengths[0]:,} steps, return {played.mean:.5g}"
        ]
    score, score_line = _score(agent, env_id, options)
    report(options, score | video, [f"{type(agent).__name__} on {env_id}", score_line, *recorded])


def _score(agent: fv.Agent, env_id: str, options: argparse.Namespace) -> tuple[dict[str, Any], str]:
    """Return the score as a dict and as a line, from Gymnasium's environment if it has one."""
    make = fv.envs.make_gymnasium if env_id in gymnasium.registry else fv.envs.make
    with make(env_id) as env:
        played = fv.evaluate(agent, env, episodes=options.episodes, seed=options.seed)
        threshold = env.spec.reward_threshold if env.spec else None
    episodes = len(played.returns)
    line = f"Score: {played.mean:.5g} +/- {played.std:.3g} over {episodes} greedy episodes"
    if played.cut_short == episodes and threshold is None:
        length = played.lengths[0]
        line = (
            f"Score: {played.reward_rate:.5g} +/- {played.std / length:.3g} reward per step over "
            f"{episodes} greedy runs of {length:,} steps; no episode ended"
        )
    solved = None if threshold is None else played.mean >= threshold
    if threshold is not None:
        line += f" ({'solved' if solved else 'not solved'}: the threshold is {threshold:g})"
    score = {
        "env": env_id,
        "agent": type(agent).__name__,
        "steps": agent.steps,
        "mean": played.mean,
        "std": played.std,
        "reward_rate": played.reward_rate,
        "episodes": episodes,
        "cut_short": played.cut_short,
        "threshold": threshold,
        "solved": solved,
    }
    return score, line
