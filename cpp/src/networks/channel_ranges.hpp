// The range of each channel of a picture so far, from which the channel is scaled to within ±1.
//
// All of a channel's pixels are scaled alike, since they share a convolution's weights. A range
// that holds zero is not shifted, so that a sparse picture stays sparse.
#pragma once

#include <Eigen/Core>

#include "fastvfa/networks/network.hpp"

namespace fastvfa {

class ChannelRanges {
 public:
  explicit ChannelRanges(const Picture& picture)
      : channels_(picture.channels),
        run_(picture.channels_last ? 1 : picture.height * picture.width),
        low_(Eigen::ArrayXf::Constant(picture.size(), kUnseen)),
        high_(-low_) {}

  // Takes in a picture. If that widens a range, writes each input's new shift and factor.
  template <class T>
  void observe(const T* pixels, Eigen::ArrayXf& shift, Eigen::ArrayXf& factor) {
    const float *low = low_.data(), *high = high_.data();
    int outside = 0;
    for (Eigen::Index at = 0; at < low_.size(); ++at) {
      outside |= (pixels[at] < low[at]) | (pixels[at] > high[at]);
    }
    if (!outside) return;

    // A channel's first pixel holds its range while the others are read.
    for (Eigen::Index at = 0; at < low_.size(); ++at) {
      low_[first_like(at)] = std::min<float>(low_[first_like(at)], pixels[at]);
      high_[first_like(at)] = std::max<float>(high_[first_like(at)], pixels[at]);
    }
    for (Eigen::Index at = 0; at < low_.size(); ++at) {
      low_[at] = low_[first_like(at)];
      high_[at] = high_[first_like(at)];
      shift[at] = std::min(std::max(0.0f, low_[at]), high_[at]);
      // A channel that has never varied is scaled by its size instead.
      const float reach = std::max(high_[at] - shift[at], shift[at] - low_[at]);
      const float size = std::abs(shift[at]);
      factor[at] = 1 / (reach > 1e-6f * size + 1e-20f ? reach : std::max(size, 1.0f));
    }
  }

  void reset() {
    low_.setConstant(kUnseen);
    high_.setConstant(-kUnseen);
  }

  void serialize(Archive& archive) {
    archive.fixed("units.low", std::span(low_.data(), low_.size()));
    archive.fixed("units.high", std::span(high_.data(), high_.size()));
  }

 private:
  static constexpr float kUnseen = 1e30f;

  Eigen::Index first_like(Eigen::Index at) const { return at / run_ % channels_ * run_; }

  Eigen::Index channels_, run_;  // `run_` neighbouring inputs share a channel
  Eigen::ArrayXf low_, high_;    // for each input, so that a picture is checked in one pass
};

}  // namespace fastvfa
