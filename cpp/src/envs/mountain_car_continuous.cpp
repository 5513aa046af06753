// Mountain Car with a real thrust, and the constants of Gymnasium's MountainCarContinuous-v0.
//
// Gymnasium keeps this state in float32, except at the start of an episode, so most of its
// arithmetic is in single precision. The same roundings are made here, or episodes would drift
// apart.
#include <algorithm>
#include <cmath>

#include "base/trigonometry.hpp"
#include "fastvfa/envs/native.hpp"

namespace fastvfa {
namespace continuous_car_model {

constexpr double kLeftWall = -1.2, kRightWall = 0.6, kGoal = 0.45, kTopSpeed = 0.07;
constexpr double kPower = 0.0015, kGravity = 0.0025, kPrize = 100, kFuelCost = 0.1;

class MountainCar final : public ContinuousEnvironment {
 public:
  MountainCar() : ContinuousEnvironment(2, 2) {}

 private:
  void start() override { place(random_.uniform(-0.6, -0.4), 0); }

  void apply(double action, Precision precision) override {
    if (state_[0] != slope_at_) place(state_[0], state_[1]);
    // A clipped thrust is a Python float, which is exact until it meets the state.
    const bool clipped = std::abs(action) > 1;
    const auto round = [=](double value) { return clipped ? value : rounded(value, precision); };
    const double thrust = round(std::clamp(action, -1.0, 1.0) * round(kPower));
    const double pull = round(thrust - round(kGravity * slope_));
    if (is_float32(state_[0]) && (clipped || precision == Precision::float32)) {
      roll<float>(pull);
    } else {
      roll<double>(pull);
    }
    // Fuel is paid for the action as given, even beyond the engine's limit.
    outcome_.reward = (outcome_.terminated ? kPrize : 0) - action * action * kFuelCost;
  }

  template <class Real>
  void roll(double pull) {
    constexpr Real left = Real(kLeftWall), right = Real(kRightWall), top = Real(kTopSpeed);
    Real velocity = std::clamp(Real(state_[1]) + Real(pull), -top, top);
    const Real position = std::clamp(Real(state_[0]) + velocity, left, right);
    if (position == left && velocity < 0) velocity = 0;
    outcome_.terminated = position >= Real(kGoal) && velocity >= 0;
    place(as_float32(position), as_float32(velocity));
  }

  [[gnu::always_inline]] void place(double position, double velocity) {
    state_[0] = position;
    state_[1] = velocity;
    obs_[0] = as_float32(position);
    obs_[1] = as_float32(velocity);
    // The next step's cosine does not depend on the action, so computing it here overlaps with the
    // agent's choice.
    slope_ = rotation(is_float32(position) ? as_float32(3 * position) : 3 * position).cosine;
    slope_at_ = position;
  }

  static bool is_float32(double value) { return value == as_float32(value); }

  double slope_ = 1, slope_at_ = 0;
};

}  // namespace continuous_car_model

NativePtr mountain_car_continuous() {
  return std::make_shared<continuous_car_model::MountainCar>();
}

}  // namespace fastvfa
