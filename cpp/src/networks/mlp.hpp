// A ReLU perceptron: the layout of its parameters, and its passes over any copy of them.
#pragma once

#include <Eigen/Core>
#include <vector>

#include "base/products.hpp"
#include "fastvfa/networks/network.hpp"
#include "networks/normalizer.hpp"

namespace fastvfa {

// Parameters, or something with an entry for each. The padding is zero, and stays so.
using Parameters = Table<float>;

inline Eigen::Map<Eigen::ArrayXf, Eigen::Aligned64> entries(Parameters& parameters) {
  return {parameters.data(), static_cast<Eigen::Index>(parameters.size())};
}

inline constexpr float kNegligibleFloat = 1e-20f;

// What only decays would sink into denormals, which are slow, and stay there. Adding and removing a
// small number rounds it to zero first.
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

  // The gradient of Σ slope·output over the rows of the last `forward`, both in output units.
  void backward(const Parameters& parameters, const float* gradients, Parameters& gradient);

  // The input's shift and factor and the output's unit, then each layer's (inputs, outputs) matrix
  // and its bias.
  size_t n_weights() const { return normalizer_.n_weights() + n_parameters_; }
  void get_weights(const Parameters& parameters, std::span<double> out) const;
  void set_weights(std::span<const double> weights, Parameters& parameters);

  // Without the padding.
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
  bool dueling_;
  uint64_t seed_;
  std::vector<Layer> layers_;
  size_t size_ = 0, n_parameters_ = 0, count_ = 0;
  std::vector<Table<float>> activations_;  // the input, then each layer's output
  Table<float> output_gradients_, input_gradients_, transposed_;
};

}  // namespace fastvfa
