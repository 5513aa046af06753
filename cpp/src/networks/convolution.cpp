#include "networks/convolution.hpp"

namespace fastvfa {

Convolution::Convolution(const Picture& input, bool padded_channels, const Filters& filters) {
  const auto [count, size, stride] = filters;
  require_between(count, 1, 1e4, "the number of filters in convolutions");
  require_between(stride, 1, 1e4, "each stride in convolutions");
  require(size >= 1 && size <= std::min(input.height, input.width), "convolutions has filters of ",
          size, " pixels a side, but their input is ", input.height, " by ", input.width);
  output_ = {.height = (input.height - size) / stride + 1,
             .width = (input.width - size) / stride + 1,
             .channels = count};
  patch_size_ = size * size * input.frames * input.channels;
  require_between(static_cast<double>(positions()) * patch_size_, 1, 1e8,
                  "the size of all the patches in convolutions");

  const int64_t pitch = padded_channels ? padded(input.channels) : input.channels;
  const int64_t pixels = input.height * input.width, depth = input.frames * input.channels;
  for (int64_t at = 0; at < input.frames * pixels * pitch; ++at) {
    first_tap_.push_back(static_cast<uint32_t>(taps_.size()));
    const int64_t frame = at / (pixels * pitch), within = at % (pixels * pitch);
    const int64_t pixel = input.channels_last ? within / pitch : within % pixels,
                  channel = input.channels_last ? within % pitch : within / pixels;
    if (channel >= input.channels) continue;
    const int64_t y = pixel / input.width, x = pixel % input.width;
    for (int64_t dy = y % stride; dy < size && dy <= y; dy += stride) {
      for (int64_t dx = x % stride; dx < size && dx <= x; dx += stride) {
        const int64_t row = (y - dy) / stride, column = (x - dx) / stride;
        if (row >= output_.height || column >= output_.width) continue;
        taps_.push_back(
            {static_cast<uint32_t>(row * output_.width + column),
             static_cast<uint32_t>((dy * size + dx) * depth + frame * input.channels + channel)});
      }
    }
  }
  first_tap_.push_back(static_cast<uint32_t>(taps_.size()));
}

const float* Convolution::patches_of(const float* input) {
  const size_t stride = padded(patch_size_);
  float* patches = with_room(patches_, positions() * stride);
  for (size_t at = 0; at < n_inputs(); ++at) {
    for (const Tap tap : taps_of(at)) patches[tap.position * stride + tap.place] = input[at];
  }
  return patches;
}

// Calls `visit(input, offset among a sample's outputs, offset among the weights)` for every piece
// that one of the sample's nonzero inputs joins.
template <class Visit>
[[gnu::always_inline]] inline void Convolution::for_each_piece(const Batch& batch, size_t row,
                                                               Visit visit) const {
  const size_t stride = width();
  const float* inputs = batch.inputs + row * n_inputs();
  for (size_t filter = 0; filter < stride; filter += kPiece) {
    batch.nonzeros->for_each(row, [&](size_t at) {
      const float input = inputs[at];
      for (const Tap tap : taps_of(at)) {
        visit(input, tap.position * stride + filter, tap.place * stride + filter);
      }
    });
  }
}

void Convolution::forward(const Batch& batch, const float* weights, const float* bias, float* out) {
  const size_t size = positions() * width();
  for (size_t row = 0; row < batch.count; ++row, out += size) {
    if (!batch.nonzeros) {
      multiply<float>({.a = patches_of(batch.inputs + row * n_inputs()),
                       .a_row = padded(patch_size_),
                       .a_column = 1,
                       .b = weights,
                       .c = out,
                       .rows = positions(),
                       .depth = patch_size_,
                       .columns = width(),
                       .bias = bias});
      continue;
    }
    for (size_t filter = 0; filter < width(); filter += kPiece) {
      const Piece start = bias ? Piece(piece_at(bias + filter)) : Piece::Zero();
      for (size_t at = filter, step = width(); at < size; at += step) piece_at(out + at) = start;
    }
    for_each_piece(batch, row, [=](float input, size_t output, size_t weight) {
      piece_at(out + output) += input * piece_at(weights + weight);
    });
  }
}

void Convolution::weight_gradient(const Batch& batch, const float* gradients, float* out) {
  std::fill_n(out, patch_size_ * width(), 0.0f);
  for (size_t row = 0; row < batch.count; ++row, gradients += positions() * width()) {
    if (batch.nonzeros) {
      for_each_piece(batch, row, [=](float input, size_t output, size_t weight) {
        piece_at(out + weight) += input * piece_at(gradients + output);
      });
      continue;
    }
    multiply<float>({.a = patches_of(batch.inputs + row * n_inputs()),
                     .a_row = 1,
                     .a_column = padded(patch_size_),
                     .b = gradients,
                     .c = out,
                     .rows = patch_size_,
                     .depth = positions(),
                     .columns = width(),
                     .adds = true});
  }
}

void Convolution::input_gradient(const Batch& batch, const float* gradients,
                                 const float* transposed, float* out) {
  const size_t stride = padded(patch_size_);
  float* patches = with_room(patches_, positions() * stride);
  const float* input = batch.inputs;
  for (size_t row = 0; row < batch.count; ++row, gradients += positions() * width()) {
    multiply<float>({.a = gradients,
                     .a_row = width(),
                     .a_column = 1,
                     .b = transposed,
                     .c = patches,
                     .rows = positions(),
                     .depth = static_cast<size_t>(output_.channels),
                     .columns = stride});
    for (size_t at = 0; at < n_inputs(); ++at) {
      float sum = 0;
      for (const Tap tap : taps_of(at)) sum += patches[tap.position * stride + tap.place];
      *out++ = *input++ > 0 ? sum : 0;
    }
  }
}

}  // namespace fastvfa
