// Layer normalisation (Ba, Kiros and Hinton 2016), followed by ReLU.
//
// A sample's outputs are standardised together, over all of a convolution's positions. Each
// channel then has its own gain and offset. PyTorch calls that GroupNorm with one group.
#pragma once

#include <vector>

#include "networks/pieces.hpp"

namespace fastvfa {

class LayerNorm {
 public:
  LayerNorm(size_t positions, size_t channels);

  // `parameters` holds the padded gains and then the padded offsets, and so does `gradient`.
  void forward(const float* parameters, float* values, size_t count);

  // Turns the gradients of the last `forward`'s outputs, with the ReLU's gate already applied, into
  // those of its inputs.
  void backward(const float* parameters, float* gradients, size_t count, float* gradient) const;

 private:
  size_t width_, size_;  // of one position and one sample, with padding
  float share_;          // one over the number of a sample's real outputs
  Table<float> is_real_, standardized_;
  std::vector<float> inverse_deviations_;
};

}  // namespace fastvfa
