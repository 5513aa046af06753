#include "networks/layer_norm.hpp"

namespace fastvfa {

LayerNorm::LayerNorm(size_t positions, size_t channels)
    : width_(padded(channels)),
      size_(positions * width_),
      share_(1.0f / static_cast<float>(positions * channels)),
      is_real_(width_) {
  std::fill_n(is_real_.begin(), channels, 1.0f);
}

void LayerNorm::forward(const float* parameters, float* values, size_t count) {
  constexpr float kLeastVariance = 1e-5f;  // PyTorch's
  const size_t size = size_, width = width_;
  float* standardized = with_room(standardized_, count * size);
  inverse_deviations_.resize(count);
  for (size_t row = 0; row < count; ++row, values += size, standardized += size) {
    const float mean = share_ * Eigen::ArrayXf::MapAligned(values, size).sum();
    Piece squares = Piece::Zero();
    for (size_t channel = 0; channel < width; channel += kPiece) {
      const Piece center = mean * piece_at(&is_real_[channel]);
      for (size_t at = channel; at < size; at += width) {
        squares += (piece_at(values + at) - center).square();
      }
    }
    // A variance that overflows gives NaN, which is noticed in the network's output.
    const float variance = share_ * squares.sum();
    const float inverse = 1 / std::sqrt(variance + kLeastVariance) + 0 * variance;
    inverse_deviations_[row] = inverse;
    for (size_t channel = 0; channel < width; channel += kPiece) {
      const Piece center = mean * piece_at(&is_real_[channel]);
      const Piece gain = piece_at(parameters + channel),
                  offset = piece_at(parameters + width + channel);
      for (size_t at = channel; at < size; at += width) {
        const Piece x = (piece_at(values + at) - center) * inverse;
        piece_at(standardized + at) = x;
        piece_at(values + at) = x * gain + offset;
      }
    }
    rectify(values, size);
  }
}

// With h = gain·g and x standardised, the input's gradient is (h − mean(h) − x·mean(h·x)) / σ.
void LayerNorm::backward(const float* parameters, float* gradients, size_t count,
                         float* gradient) const {
  const size_t size = size_, width = width_;
  const float* standardized = standardized_.data();
  std::fill_n(gradient, 2 * width, 0.0f);
  for (size_t row = 0; row < count; ++row, gradients += size, standardized += size) {
    Piece total = Piece::Zero(), along = total;
    for (size_t channel = 0; channel < width; channel += kPiece) {
      Piece of_gain = Piece::Zero(), of_offset = of_gain;
      for (size_t at = channel; at < size; at += width) {
        of_gain += piece_at(gradients + at) * piece_at(standardized + at);
        of_offset += piece_at(gradients + at);
      }
      piece_at(gradient + channel) += of_gain;
      piece_at(gradient + width + channel) += of_offset;
      along += of_gain * piece_at(parameters + channel);
      total += of_offset * piece_at(parameters + channel);
    }
    const float inverse = inverse_deviations_[row];
    const float mean = inverse * share_ * total.sum(), slope = inverse * share_ * along.sum();
    for (size_t channel = 0; channel < width; channel += kPiece) {
      const Piece gain = inverse * piece_at(parameters + channel),
                  center = mean * piece_at(&is_real_[channel]);
      for (size_t at = channel; at < size; at += width) {
        piece_at(gradients + at) =
            gain * piece_at(gradients + at) - center - slope * piece_at(standardized + at);
      }
    }
  }
}

}  // namespace fastvfa
