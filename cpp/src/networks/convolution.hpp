// A convolution with square filters and no padding.
//
// Its weights are a matrix with a row for each (y, x, channel) of a patch and a column for each
// filter. Its output is a row of filters for each position, so it is a picture with channels last.
#pragma once

#include <vector>

#include "base/sparse_products.hpp"
#include "fastvfa/networks/network.hpp"
#include "networks/pieces.hpp"

namespace fastvfa {

class Convolution {
 public:
  // With `padded_channels`, the input is the output of another convolution. Throws if the filters
  // do not fit the picture.
  Convolution(const Picture& input, bool padded_channels, const Filters& filters);

  const Picture& output() const { return output_; }
  size_t positions() const { return output_.height * output_.width; }
  size_t patch_size() const { return patch_size_; }

  // A batch of inputs. With `nonzeros`, only those entries are visited.
  struct Batch {
    const float* inputs;
    size_t count;
    const Nonzeros* nonzeros;
  };

  // `bias` may be null.
  void forward(const Batch& batch, const float* weights, const float* bias, float* out);

  // Writes the gradient of the weights, given that of the outputs.
  void weight_gradient(const Batch& batch, const float* gradients, float* out);

  // Writes the gradient of the inputs where they are positive, and zero elsewhere. `transposed` is
  // the weights' transpose.
  void input_gradient(const Batch& batch, const float* gradients, const float* transposed,
                      float* out);

 private:
  // One use of an input: the output position that sees it, and its place in that position's patch.
  struct Tap {
    uint32_t position, place;
  };

  std::span<const Tap> taps_of(size_t input) const {
    return {taps_.data() + first_tap_[input], taps_.data() + first_tap_[input + 1]};
  }
  size_t n_inputs() const { return first_tap_.size() - 1; }
  size_t width() const { return padded(output_.channels); }
  const float* patches_of(const float* input);

  template <class Visit>
  void for_each_piece(const Batch& batch, size_t row, Visit visit) const;

  Picture output_;
  size_t patch_size_;
  std::vector<Tap> taps_;
  std::vector<uint32_t> first_tap_;
  Table<float> patches_;  // a padded row for each position of one sample
};

}  // namespace fastvfa
