// The inverted pendulum of Lagoudakis and Parr (2003, §9.2): keep it up, with noisy pushes.
#include <Eigen/Core>
#include <numbers>

#include "base/trigonometry.hpp"
#include "envs/runge_kutta.hpp"
#include "fastvfa/envs/native.hpp"

namespace fastvfa {
namespace pendulum_model {

constexpr double kGravity = 9.8, kPoleMass = 2, kLength = 0.5, kInverseMass = 0.1, kTimeStep = 0.1;
constexpr double kMoment = kInverseMass * kPoleMass * kLength;

// The angle and its speed.
using State = Eigen::Array2d;

State rates(const State& state, double force) {
  const auto [cosine, sine] = rotation(state[0]);
  const double torque = kGravity * sine - kMoment * state[1] * state[1] * sine * cosine -
                        kInverseMass * force * cosine;
  return {state[1], torque / (4 * kLength / 3 - kMoment * cosine * cosine)};
}

class NoisyPendulum final : public NativeEnvironment {
 public:
  NoisyPendulum() : NativeEnvironment(2, 2, 3) {}

 private:
  void start() override {
    for (double& value : state_) value = random_.uniform(-0.2, 0.2);
    std::ranges::copy(state_, obs_.begin());
  }

  void move(int action) override {
    const double force = 50 * (action - 1) + random_.uniform(-10, 10);
    auto state = State::Map(state_.data());
    state = runge_kutta(State(state), kTimeStep, [=](const State& at) { return rates(at, force); });
    std::ranges::copy(state_, obs_.begin());
    outcome_.terminated = std::abs(state[0]) > std::numbers::pi / 2;
    outcome_.reward = outcome_.terminated ? -1 : 0;
  }
};

}  // namespace pendulum_model

NativePtr noisy_pendulum() { return std::make_shared<pendulum_model::NoisyPendulum>(); }

}  // namespace fastvfa
