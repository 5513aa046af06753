// Mountain Car (Moore 1990), with the constants of Gymnasium's MountainCar-v0.
#include <algorithm>
#include <cmath>

#include "base/trigonometry.hpp"
#include "fastvfa/envs/native.hpp"

namespace fastvfa {
namespace mountain_car_model {

constexpr double kLeftWall = -1.2, kRightWall = 0.6, kGoal = 0.5, kTopSpeed = 0.07;
constexpr double kThrusts[] = {-0.001, 0, 0.001}, kGravity = 0.0025;

class MountainCar final : public NativeEnvironment {
 public:
  MountainCar() : NativeEnvironment(2, 2, 3) {}

 private:
  void start() override { place(random_.uniform(-0.6, -0.4), 0); }

  void move(int action) override {
    if (state_[0] != slope_at_) [[unlikely]] {
      return move_from_assigned_state(action);
    }
    const double pull = kThrusts[action] - kGravity * slope_;
    double velocity = std::clamp(state_[1] + pull, -kTopSpeed, kTopSpeed);
    const double position = std::clamp(state_[0] + velocity, kLeftWall, kRightWall);
    if (position == kLeftWall && velocity < 0) velocity = 0;
    place(position, velocity);
    outcome_.reward = -1;
    outcome_.terminated = position >= kGoal && velocity >= 0;
  }

  [[gnu::noinline]] void move_from_assigned_state(int action) {
    // On the track, this must round as `place` does, or a copy would drift from its original.
    const bool is_on_track = state_[0] >= kLeftWall && state_[0] <= kRightWall;
    slope_ = is_on_track ? cosine_of_small(3 * state_[0]) : rotation(3 * state_[0]).cosine;
    slope_at_ = state_[0];
    move(action);
  }

  [[gnu::always_inline]] void place(double position, double velocity) {
    state_[0] = position;
    state_[1] = velocity;
    obs_[0] = as_float32(position);
    obs_[1] = as_float32(velocity);
    // The next step's cosine does not depend on the action, so computing it here overlaps with the
    // agent's choice.
    slope_ = cosine_of_small(3 * position);
    slope_at_ = position;
  }

  double slope_ = 1, slope_at_ = 0;
};

}  // namespace mountain_car_model

NativePtr mountain_car() { return std::make_shared<mountain_car_model::MountainCar>(); }

}  // namespace fastvfa
