from fastvfa.interaction.training import on_pause


def train(learner, env, budget, max_steps, brake, scorer, options):
    token = on_pause.set(brake.check)
    try:
        return learner.learn(env, budget.size, progress=False)
    finally:
        on_pause.reset(token)
