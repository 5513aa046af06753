// The acrobot (Sutton 1996), with the constants of Gymnasium's Acrobot-v1: links of unit length,
// mass and inertia, with their centres halfway along.
#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/trigonometry.hpp"
#include "envs/runge_kutta.hpp"
#include "fastvfa/envs/native.hpp"

namespace fastvfa {
namespace acrobot_model {

constexpr double kPi = std::numbers::pi, kGravity = 9.8, kTimeStep = 0.2;

// Both angles, then their speeds.
using State = Eigen::Array4d;

State rates(const State& state, double torque) {
  const auto [cos1, sin1] = rotation(state[0]);
  const auto [cos2, sin2] = rotation(state[1]);
  const double speed1 = state[2], speed2 = state[3];
  const double inertia = 3.5 + cos2, coupling = 1.25 + 0.5 * cos2;
  const double load2 = 0.5 * kGravity * (sin1 * cos2 + cos1 * sin2);
  const double load1 = 1.5 * kGravity * sin1 + load2 - sin2 * speed2 * (0.5 * speed2 + speed1);
  const double share = coupling / inertia;
  const double push2 =
      (torque + share * load1 - 0.5 * speed1 * speed1 * sin2 - load2) / (1.25 - share * coupling);
  return {speed1, speed2, -(coupling * push2 + load1) / inertia, push2};
}

double wrapped(double angle) {
  return std::abs(angle) <= kPi ? angle : std::remainder(angle, 2 * kPi);
}

class Acrobot final : public NativeEnvironment {
 public:
  Acrobot() : NativeEnvironment(4, 6, 3) {}

 private:
  void start() override {
    for (double& value : state_) value = as_float32(random_.uniform(-0.1, 0.1));
    observe();
  }

  void move(int action) override {
    const State next = runge_kutta(State(State::Map(state_.data())), kTimeStep,
                                   [=](const State& state) { return rates(state, action - 1); });
    state_[0] = wrapped(next[0]);
    state_[1] = wrapped(next[1]);
    state_[2] = std::clamp(next[2], -4 * kPi, 4 * kPi);
    state_[3] = std::clamp(next[3], -9 * kPi, 9 * kPi);
    outcome_.terminated = observe() > 1;
    outcome_.reward = outcome_.terminated ? 0 : -1;
  }

  // Returns the height of the tip.
  double observe() {
    const auto [cos1, sin1] = rotation(state_[0]);
    const auto [cos2, sin2] = rotation(state_[1]);
    const double seen[] = {cos1, sin1, cos2, sin2, state_[2], state_[3]};
    std::ranges::transform(seen, obs_.begin(), as_float32);
    return -cos1 - (cos1 * cos2 - sin1 * sin2);
  }
};

}  // namespace acrobot_model

NativePtr acrobot() { return std::make_shared<acrobot_model::Acrobot>(); }

}  // namespace fastvfa
