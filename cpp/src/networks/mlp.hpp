// A multilayer perceptron with ReLU. It defines the parameters' layout and the forward and backward
// passes, while the caller owns the parameters.
#pragma once

#include <Eigen/Core>
#include <vector>

#include "base/products.hpp"
#include "fastvfa/networks/network.hpp"
#include "networks/normalizer.hpp"

namespace fastvfa {

// The parameters, or an array with the same layout, such as their gradient. Padding is always zero.
using Parameters = Table<float>;

inline Eigen::Map<Eigen::ArrayXf, Eigen::Aligned64> entries(Parameters& parameters) {
  return {parameters.data(), static_cast<Eigen::Index>(parameters.size())};
}

inline constexpr float kNegligibleFloat = 1e-20f;

// Rounds tiny numbers to zero, by adding and subtracting a small constant. A quantity that only
// decays would otherwise get stuck among the denormal numbers, which are slow.
template <class Numbers>
auto without_denormals(const Numbers& numbers) {
  return (numbers + kNegligibleFloat) - kNegligibleFloat;
}

class Mlp {
 public:
  Mlp(const NetworkInput& input, int64_t n_outputs, const MlpOptions& options);

  Normalizer& normalizer() { return normalizer_; }
  Parameters zeros() const { return Parameters(size_); }

  // Uniform within ±1/√inputs, as PyTorch's are.
  Parameters initial_parameters() const;

  void forward(const Parameters& parameters, const std::byte* rows, size_t count, float* out);

  // Backpropagates through the last `forward`. `gradients` holds ∂loss/∂output, and `gradient`
  // receives ∂loss/∂parameter. Both take the output in units of the normaliser's output scale.
  void backward(const Parameters& parameters, const float* gradients, Parameters& gradient);

  // The flat weights are the normaliser's input shift, input factor and output scale, followed by
  // each layer's inputs × outputs matrix and its bias.
  size_t n_weights() const { return normalizer_.n_weights() + n_parameters_; }
  void get_weights(const Parameters& parameters, std::span<double> out) const;
  void set_weights(std::span<const double> weights, Parameters& parameters);

  // Changes flat weights so that every output is `amount` higher.
  void raise_outputs(double amount, std::span<double> weights) const {
    if (amount == 0) return;
    for (double& bias : weights.last(layers_.back().outputs)) bias += amount / normalizer_.output();
  }

  // Writes or reads one copy of the parameters, without the padding.
  void serialize(Archive& archive, const std::string& name, Parameters& parameters) const;

 private:
  struct Layer {
    size_t inputs, outputs, first;

    size_t width() const { return padded(outputs); }
    size_t bias() const { return first + padded(inputs) * width(); }
  };

  // Calls `visit(layer, place)` for each parameter in order, skipping the padding.
  template <class Visit>
  void for_each_parameter(Visit visit) const;

  Normalizer normalizer_;
  size_t n_outputs_;
  bool dueling_, starts_at_zero_;
  uint64_t seed_;
  std::vector<Layer> layers_;
  size_t size_ = 0, n_parameters_ = 0, count_ = 0;
  std::vector<Table<float>> activations_;  // the input, then each layer's output
  Table<float> output_gradients_, input_gradients_, transposed_;
};

}  // namespace fastvfa
