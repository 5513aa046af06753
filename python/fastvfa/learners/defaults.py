from fastvfa.schedules import Anneal, Decay
GAMMA = 0.99
LAMBDA = 0.9
EPSILON = Anneal(0.1, 0, 500_000)
def relative_alpha(features):
    return Decay(0.3, 0.003, 100_000)
