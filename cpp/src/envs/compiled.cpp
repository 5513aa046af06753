#include "fastvfa/envs/compiled.hpp"

#include <algorithm>
#include <limits>

namespace fastvfa {
namespace {

struct OwnGenerator : Generator {
  Random* random;
};

// What the functions must write starts as this, so that one that fails partway is noticed.
constexpr double kUnwritten = std::numeric_limits<double>::quiet_NaN();

class Compiled final : public NativeEnvironment {
 public:
  Compiled(ResetFunction on_reset, StepFunction on_step, const CompiledOptions& options)
      : NativeEnvironment(options.state_size, options.obs_size,
                          static_cast<int>(options.n_actions)),
        reset_(on_reset),
        step_(on_step),
        options_(options) {}

 private:
  void start() override {
    std::ranges::fill(state_, 0);
    std::ranges::fill(obs_, kUnwritten);
    reset_(state_.data(), obs_.data(), &generator_);
    for (size_t d = 0; d < obs_.size(); ++d) {
      require(std::isfinite(obs_[d]), "the compiled reset left obs[", d, "] as ", obs_[d],
              "; expected it to write a finite number");
    }
    round_observation();
  }

  void move(int action) override {
    outcome_.reward = kUnwritten;
    outcome_.terminated = step_(state_.data(), obs_.data(), options_.first_action + action,
                                &outcome_.reward, &generator_) != 0;
    require(is_usable(outcome_.reward), "the compiled step left the reward as ", outcome_.reward,
            "; expected it to write a finite number");
    round_observation();
  }

  // One at a time: a wider load would wait for the function's own stores to reach the cache.
  void round_observation() {
    if (!options_.single_precision) return;
    for (volatile double& value : obs_) value = single(value);
  }

  bool accepts(std::span<const double> state) const override {
    return std::ranges::all_of(state, is_usable);
  }

  ResetFunction reset_;
  StepFunction step_;
  CompiledOptions options_;
  OwnGenerator generator_{{draw_uniform}, &random_};
};

}  // namespace

double draw_uniform(Generator* rng) { return static_cast<OwnGenerator*>(rng)->random->uniform(); }

NativePtr compiled_env(ResetFunction reset, StepFunction step, const CompiledOptions& options) {
  require(reset && step, "reset and step must not be null pointers");
  require_between(static_cast<double>(options.state_size), 0, 1e7, "state_size");
  require_between(static_cast<double>(options.obs_size), 1, 1e7, "the size of observation_space");
  require_between(static_cast<double>(options.n_actions), 1, 1e6, "the size of action_space");
  return std::make_shared<Compiled>(reset, step, options);
}

}  // namespace fastvfa
