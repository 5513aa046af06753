// Keeps a network's inputs and outputs near 1, from running statistics. The inputs become (x −
// shift)·factor, and the outputs are multiplied by the mean size of the nonzero rewards.
#pragma once

#include <Eigen/Core>
#include <optional>

#include "fastvfa/base/running_magnitude.hpp"
#include "fastvfa/networks/network.hpp"
#include "networks/channel_ranges.hpp"

namespace fastvfa {

class Normalizer {
 public:
  Normalizer(const NetworkInput& input, const NetworkOptions& options)
      : bytes_(input.type == NetworkInput::Type::uint8),
        size_(input.size()),
        numbers_(input.n_numbers),
        adapts_(options.normalize) {
    if (!options.convolutions.empty()) {
      require(options.picture.size() == std::ssize(input),
              "convolutions needs observations that are pictures");
      ranges_.emplace(options.picture);
    }
    reset();
  }

  void reset() {
    count_ = 0;
    reward_ = RunningMagnitude();
    frozen_ = !adapts_;
    shift_.setZero(size_);
    factor_.setOnes(size_);
    if (ranges_) ranges_->reset();
    mean_.setZero(bytes_ || ranges_ ? 0 : numbers_);
    squares_ = mean_;
  }

  // Pictures are scaled by channel. Otherwise each float input is standardised by Welford's running
  // mean and variance, and bytes are all divided by the largest one seen.
  void observe(const std::byte* row, double reward) {
    if (frozen_) return;
    reward_.observe(reward);
    if (numbers_ == 0) return;
    if (ranges_) {
      return bytes_ ? ranges_->observe(as<uint8_t>(row).data(), shift_, factor_)
                    : ranges_->observe(as<float>(row).data(), shift_, factor_);
    }
    if (bytes_) {
      const float factor = 1.0f / std::max<float>(as<uint8_t>(row).maxCoeff(), 1);
      if (factor < factor_[0]) factor_.head(numbers_).setConstant(factor);
      return;
    }
    const auto x = as<float>(row).cast<double>();
    ++count_;
    squares_ += (x - mean_).square() * ((count_ - 1) / count_);
    mean_ += (x - mean_) * (1 / count_);
    shift_.head(numbers_) = mean_.cast<float>();
    // An input that has never varied is scaled by its mean instead. The floor on the variance
    // avoids amplifying rounding noise.
    const auto variance = (squares_ * (1 / count_)).max(1e-12 * mean_.square());
    factor_.head(numbers_) =
        (squares_ > 1e-40).select(variance.rsqrt(), 1 / mean_.abs().max(1)).cast<float>();
  }

  void apply(const std::byte* rows, size_t count, float* out) const {
    bytes_ ? apply_to(reinterpret_cast<const uint8_t*>(rows), count, out)
           : apply_to(reinterpret_cast<const float*>(rows), count, out);
  }

  float output() const { return static_cast<float>(reward_.get()); }

  // For a rule that has its own measure of the rewards.
  void set_output(double unit) {
    if (!frozen_) reward_ = RunningMagnitude(std::max(unit, 1e-20));
  }

  // Raises the outputs' scale to `unit`, if it adapts and is lower. Returns the factor.
  double grow_output(double unit) {
    const double factor = frozen_ ? 1 : std::max(unit / reward_.get(), 1.0);
    reward_.set(factor * reward_.get());
    return factor;
  }

  bool adapts() const { return !frozen_; }

  size_t n_weights() const { return 2 * size_ + 1; }

  void get_weights(double* out) const {
    *std::ranges::copy(factor_, std::ranges::copy(shift_, out).out).out = output();
  }

  // Assigned weights are valid only with the normalisation that came with them, so this freezes it.
  void set_weights(const double* weights) {
    shift_ = Eigen::ArrayXd::Map(weights, size_).cast<float>();
    factor_ = Eigen::ArrayXd::Map(weights + size_, size_).cast<float>();
    reward_ = RunningMagnitude(weights[2 * size_]);
    frozen_ = true;
  }

  void serialize(Archive& archive) {
    archive.flag("units.frozen", frozen_);
    archive.scalar("units.count", count_);
    reward_.serialize(archive, "units.reward");
    archive.fixed("units.mean", std::span(mean_.data(), mean_.size()));
    archive.fixed("units.squares", std::span(squares_.data(), squares_.size()));
    if (ranges_) ranges_->serialize(archive);
    archive.fixed("units.shift", std::span(shift_.data(), size_));
    archive.fixed("units.factor", std::span(factor_.data(), size_));
  }

 private:
  template <class T>
  Eigen::Map<const Eigen::Array<T, Eigen::Dynamic, 1>> as(const std::byte* row) const {
    return {reinterpret_cast<const T*>(row), static_cast<Eigen::Index>(numbers_)};
  }

  template <class T>
  void apply_to(const T* rows, size_t count, float* __restrict out) const {
    const float *shift = shift_.data(), *factor = factor_.data();
    for (; count > 0; --count, rows += size_, out += size_) {
      for (size_t i = 0; i < size_; ++i) out[i] = (rows[i] - shift[i]) * factor[i];
    }
  }

  bool bytes_;
  size_t size_, numbers_;
  bool adapts_, frozen_;
  double count_;
  RunningMagnitude reward_;
  Eigen::ArrayXd mean_, squares_;
  Eigen::ArrayXf shift_, factor_;
  std::optional<ChannelRanges> ranges_;
};

}  // namespace fastvfa
