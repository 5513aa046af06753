// The cart-pole (Barto, Sutton and Anderson 1983), with the constants of Gymnasium's CartPole-v1.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/trigonometry.hpp"
#include "fastvfa/envs/native.hpp"

namespace fastvfa {
namespace cart_pole_model {

constexpr double kGravity = 9.8, kPoleMass = 0.1, kMass = 1.0 + kPoleMass, kHalfLength = 0.5;
constexpr double kMoment = kPoleMass * kHalfLength, kForce = 10, kTimeStep = 0.02;
constexpr double kTrackEnd = 2.4, kFallen = 24 * std::numbers::pi / 360;

class CartPole final : public NativeEnvironment {
 public:
  CartPole() : NativeEnvironment(4, 4, 2) {}

 private:
  void start() override {
    for (double& value : state_) value = random_.uniform(-0.05, 0.05);
    std::ranges::transform(state_, obs_.begin(), as_float32);
  }

  void move(int action) override {
    double &position = state_[0], &speed = state_[1], &angle = state_[2], &spin = state_[3];
    const auto [cosine, sine] = rotation(angle);
    const double push = ((2 * action - 1) * kForce + kMoment * (spin * spin) * sine) / kMass;
    const double spin_up = (kGravity * sine - cosine * push) /
                           (kHalfLength * (4.0 / 3.0 - kPoleMass * (cosine * cosine) / kMass));
    position += kTimeStep * speed;
    speed += kTimeStep * (push - kMoment * spin_up * cosine / kMass);
    angle += kTimeStep * spin;
    spin += kTimeStep * spin_up;
    std::ranges::transform(state_, obs_.begin(), as_float32);
    outcome_.reward = 1;
    outcome_.terminated = std::abs(position) > kTrackEnd || std::abs(angle) > kFallen;
  }
};

}  // namespace cart_pole_model

NativePtr cart_pole() { return std::make_shared<cart_pole_model::CartPole>(); }

}  // namespace fastvfa
