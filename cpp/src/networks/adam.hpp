// Adam (Kingma and Ba 2015), with PyTorch's constants.
#pragma once

#include "networks/layers.hpp"

namespace fastvfa {

class Adam {
 public:
  explicit Adam(const Layers& layers) : first_(layers.zeros()), second_(layers.zeros()) {}

  // Takes a step against `factor · gradient`. Calls `after(offset, new parameters)` for each SIMD
  // piece, so that the caller can use it while it is in the cache.
  template <class After>
  void step(Parameters& parameters, const Parameters& gradient, float factor, double learning_rate,
            After after) {
    first_decay_ = first_decay_ < kNegligibleFloat ? 0 : first_decay_ * kFirstBeta;
    second_decay_ = second_decay_ < kNegligibleFloat ? 0 : second_decay_ * kSecondBeta;
    const double root = std::sqrt(1 - second_decay_);
    const auto rate = static_cast<float>(learning_rate * root / (1 - first_decay_));
    const auto eps = static_cast<float>(1e-8 * root);
    for (size_t at = 0; at < parameters.size(); at += kPiece) {
      const Piece g = factor * piece_at(&gradient[at]);
      auto m = piece_at(&first_[at]), v = piece_at(&second_[at]);
      auto w = piece_at(&parameters[at]);
      m = without_denormals(m + (g - m) * static_cast<float>(1 - kFirstBeta));
      v = (v + (g * g - v) * static_cast<float>(1 - kSecondBeta)).max(1e-30f);
      w -= rate * m / (v.sqrt() + eps);
      after(at, w);
    }
  }

  void serialize(Archive& archive, const Layers& layers) {
    layers.serialize(archive, "adam.first", first_);
    layers.serialize(archive, "adam.second", second_);
    archive.scalar("adam.first_decay", first_decay_);
    archive.scalar("adam.second_decay", second_decay_);
    const auto is_share = [](double decay) { return decay >= 0 && decay <= 1; };
    Archive::check(is_share(first_decay_) && is_share(second_decay_), "adam");
  }

 private:
  static constexpr double kFirstBeta = 0.9, kSecondBeta = 0.999;

  Parameters first_, second_;
  double first_decay_ = 1, second_decay_ = 1;  // each β to the power of the steps taken
};

}  // namespace fastvfa
