// The native network's layers: any convolutions, and then dense layers, with ReLU between them.
// This class defines the parameters' layout and the forward and backward passes, while the caller
// owns the parameters.
#pragma once

#include <optional>
#include <vector>

#include "networks/convolution.hpp"
#include "networks/layer_norm.hpp"
#include "networks/normalizer.hpp"

namespace fastvfa {

class Layers {
 public:
  Layers(const NetworkInput& input, int64_t n_outputs, const NetworkOptions& options);

  Normalizer& normalizer() { return normalizer_; }
  Parameters zeros() const { return Parameters(size_); }

  // Uniform within ±1/√inputs, as PyTorch's are.
  Parameters initial_parameters() const;

  void forward(const Parameters& parameters, const std::byte* rows, size_t count, float* out);

  // Backpropagates through the last `forward`. `gradients` holds ∂loss/∂output, and `gradient`
  // receives ∂loss/∂parameter. Both take the output in units of the normaliser's output scale.
  void backward(const Parameters& parameters, const float* gradients, Parameters& gradient);

  // The flat weights are the normaliser's input shift, input factor and output scale. Each layer
  // then has its inputs × outputs matrix, any bias, and any gains and offsets of its LayerNorm.
  size_t n_weights() const { return normalizer_.n_weights() + n_parameters_; }
  void get_weights(const Parameters& parameters, std::span<double> out) const;
  void set_weights(std::span<const double> weights, Parameters& parameters);

  // Changes flat weights so that every output is `amount` higher.
  void raise_outputs(double amount, std::span<double> weights) const {
    if (amount == 0) return;
    for (double& bias : weights.last(layers_.back().outputs)) bias += amount / normalizer_.output();
  }

  // Raises the outputs' scale to `unit`, and shrinks the last layer so that no output changes.
  void grow_output_scale(double unit, Parameters& parameters) {
    const auto shrink = static_cast<float>(1 / normalizer_.grow_output(unit));
    for (size_t at = layers_.back().first; at < size_; ++at) parameters[at] *= shrink;
  }

  // Writes or reads one copy of the parameters, without the padding.
  void serialize(Archive& archive, const std::string& name, Parameters& parameters) const;

 private:
  enum class Role { weight, bias, gain, offset };

  struct Layer {
    size_t width() const { return padded(outputs); }
    size_t bias() const { return first + padded(rows) * width(); }
    size_t gains() const { return bias() + width(); }
    size_t fan_in() const { return rows / group_pitch * group_size; }

    // The rows of the matrix come in groups, of which only the first `group_size` are real. The
    // rest match the padding after each position of a convolution's output.
    size_t rows, group_size, group_pitch;
    size_t outputs, positions = 1;
    size_t input_size = 0, first = 0;  // the floats in one sample's input; the first parameter
    bool has_bias = true;
    std::optional<Convolution> convolution{};
    std::optional<LayerNorm> norm{};

    // What the last `forward` took in, and whether it was sparse enough to skip the zeros.
    Table<float> inputs{};
    Nonzeros nonzeros{};
    bool is_sparse = false;
  };

  void add(Layer layer, bool normalized);
  void forward(Layer& layer, const float* parameters, float* out, bool rectifies);
  void find_weight_gradient(Layer& layer, float* gradient);
  void find_input_gradient(Layer& layer, const float* parameters);

  // Calls `visit(layer, role, place)` for each parameter in order, skipping the padding.
  template <class Visit>
  void for_each_parameter(Visit visit) const;

  Normalizer normalizer_;
  NetworkOptions options_;
  size_t n_outputs_;
  std::vector<Layer> layers_;
  size_t size_ = 0, n_parameters_ = 0, count_ = 0;
  Table<float> outputs_, output_gradients_, input_gradients_, transposed_;
  Nonzeros transposed_nonzeros_;
};

}  // namespace fastvfa
