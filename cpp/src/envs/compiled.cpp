#include "fastvfa/envs/compiled.hpp"

#include <algorithm>
#include <limits>

namespace fastvfa {
namespace {

struct GeneratorAdapter : Generator {
  Random* random;
};

// Outputs are set to this before each call, to detect a function that fails before writing them.
constexpr double kUnwritten = std::numeric_limits<double>::quiet_NaN();

constexpr const char* kExpected = "; expected a finite number, so it may have raised an exception";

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
    finish_observation("reset");
  }

  void move(int action) override {
    outcome_.reward = obs_.front() = obs_.back() = kUnwritten;
    outcome_.terminated = step_(state_.data(), obs_.data(), options_.first_action + action,
                                &outcome_.reward, &generator_) != 0;
    require(is_usable(outcome_.reward), "the compiled step left the reward as ", outcome_.reward,
            kExpected);
    finish_observation("step");
  }

  // Reads one number at a time. A SIMD load would stall on the function's recent scalar stores.
  void finish_observation(const char* function) {
    for (double& value : obs_) {
      require(std::isfinite(value), "the compiled ", function, " left obs[", &value - obs_.data(),
              "] as ", value, kExpected);
      if (options_.single_precision) value = as_float32(value);
    }
  }

  bool accepts(std::span<const double> state) const override {
    return std::ranges::all_of(state, is_usable);
  }

  ResetFunction reset_;
  StepFunction step_;
  CompiledOptions options_;
  GeneratorAdapter generator_{{draw_uniform}, &random_};
};

}  // namespace

double draw_uniform(Generator* rng) {
  return static_cast<GeneratorAdapter*>(rng)->random->uniform();
}

NativePtr compiled_env(ResetFunction reset, StepFunction step, const CompiledOptions& options) {
  require(reset && step, "reset and step must not be null pointers");
  require_between(options.state_size, 0, 1e7, "state_size");
  require_between(options.obs_size, 1, 1e7, "the size of observation_space");
  require_between(options.n_actions, 1, 1e6, "the size of action_space");
  return std::make_shared<Compiled>(reset, step, options);
}

}  // namespace fastvfa
