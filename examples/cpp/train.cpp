// Trains Sarsa(λ) on Mountain Car with no Python, and prints its greedy return.
#include <fastvfa/envs/native.hpp>
#include <fastvfa/features/maps.hpp>
#include <fastvfa/loop.hpp>
#include <fastvfa/td/td.hpp>
#include <iostream>
#include <numeric>

namespace fv = fastvfa;

fv::Progress run(fv::Environment& env, fv::Actor& actor, const fv::Budget& budget) {
  fv::Loop loop;
  fv::Pacer pacer;
  fv::Progress progress;
  // The loop comes back every 50 ms, for a caller that has other things to do.
  while (!progress.spent(budget)) loop.run(env, actor, budget, pacer, progress);
  return progress;
}

int main() {
  const fv::NativePtr env = fv::mountain_car();
  env->set_time_limit(200);

  const fv::FeaturesPtr tiles = fv::tile_coder({{2}, {-1.2, -0.07}, {0.6, 0.07}});
  const fv::TdOptions options{.alpha = {fv::Schedule::constant(0.1 / 16)}, .lam = 0.9};
  fv::Learner agent(fv::td_estimator(tiles, env->n_actions(), options), /*gamma=*/0.99,
                    /*epsilon=*/fv::Schedule::constant(0.01), fv::Random(0));
  run(*env, agent, {.steps = 1'000'000});

  fv::FrozenActor greedy(agent, true, fv::Random(1));
  const auto returns = run(*env, greedy, {.episodes = 100}).returns;
  std::cout << std::accumulate(returns.begin(), returns.end(), 0.0) / 100 << '\n';
}
