// The pendulum swing-up, with the constants of Gymnasium's Pendulum-v1: a rod of unit mass and
// length, whose angle is measured from upright.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/trigonometry.hpp"
#include "fastvfa/envs/native.hpp"

namespace fastvfa {
namespace swing_up_model {

constexpr double kGravity = 10, kTimeStep = 0.05, kTopSpeed = 8, kTopTorque = 2;
constexpr double kSpeedCost = 0.1, kTorqueCost = 0.001;
constexpr double kPi = std::numbers::pi;

// The same direction, within ±π.
double from_upright(double angle) { return angle - 2 * kPi * std::floor(angle / (2 * kPi) + 0.5); }

class Pendulum final : public ContinuousEnvironment {
 public:
  Pendulum() : ContinuousEnvironment(2, 3) {}

 private:
  void start() override {
    const double angle = random_.uniform(-kPi, kPi);
    place(angle, random_.uniform(-1, 1));
  }

  void apply(double action, Precision precision) override {
    const auto round = [=](double value) { return rounded(value, precision); };
    const double angle = state_[0], speed = state_[1];
    if (angle != sine_at_) place(angle, speed);
    const double torque = std::clamp(action, -kTopTorque, kTopTorque), lean = from_upright(angle);
    const double effort = round(round(kTorqueCost) * round(torque * torque));
    outcome_.reward = -(lean * lean + kSpeedCost * (speed * speed) + effort);

    // The rod's moment of inertia is 1/3, and its weight acts half way along it.
    const double acceleration = 1.5 * kGravity * sine_ + round(3 * torque);
    const double next_speed = std::clamp(speed + acceleration * kTimeStep, -kTopSpeed, kTopSpeed);
    place(angle + next_speed * kTimeStep, next_speed);
  }

  [[gnu::always_inline]] void place(double angle, double speed) {
    const auto [cosine, sine] = rotation(angle);
    state_[0] = angle;
    state_[1] = speed;
    obs_[0] = as_float32(cosine);
    obs_[1] = as_float32(sine);
    obs_[2] = as_float32(speed);
    sine_ = sine;
    sine_at_ = angle;
  }

  // The angle is never wrapped, so a pendulum that keeps spinning passes the usual limit of 1e6.
  bool accepts(std::span<const double> state) const override {
    return std::abs(state[0]) <= 1e15 && std::abs(state[1]) <= 1e6;
  }

  // The next step needs the observation's sine, before it was rounded.
  double sine_ = 0, sine_at_ = 0;
};

}  // namespace swing_up_model

NativePtr pendulum() { return std::make_shared<swing_up_model::Pendulum>(); }

}  // namespace fastvfa
