// What DQN needs of a network, and the native one.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fastvfa/base/archive.hpp"
#include "fastvfa/features/features.hpp"

namespace fastvfa {

// The largest observation or reward that a network takes: its square must fit single precision.
inline constexpr double kLargestNetworkNumber = 1e15;

inline double checked_network_value(float value) {
  if (std::isfinite(value)) return value;
  throw DivergenceError(message("the network gave the value ", value,
                                "; the likely cause is a step size or observations that are too "
                                "large, so lower learning_rate or alpha, or rescale them"));
}

inline void check_network_weights(std::span<const double> weights) {
  for (const double weight : weights) require_between(weight, -1e30, 1e30, "each of the weights");
}

// How observations become rows of a network's input.
struct NetworkInput {
  enum class Type { float32, uint8 };

  // A number of the flattened observation that names one of `count` things, from `start`.
  struct Label {
    int64_t dimension, start, count;
  };

  // The observation's own numbers, and after them an input for each value of each label.
  NetworkInput(const std::vector<int64_t>& shape, Type stored_as,
               const std::vector<Label>& labels = {});

  // Its features, which must be bounded by 1.
  explicit NetworkInput(FeaturesPtr map);

  size_t size() const { return features->n_features(); }
  size_t row_bytes() const { return size() * (type == Type::uint8 ? 1 : 4); }
  void write(const FeatureVector& x, std::byte* row) const;

  // Calls `visit(number of the first row, written rows, how many)`, in order.
  void for_each_batch(const Observations& rows, RowRange range, InterruptCheck& interrupts,
                      const std::function<void(size_t, const std::byte*, size_t)>& visit) const;

  FeaturesPtr features;
  Type type;
  size_t n_numbers = 0;  // the inputs at the front, whose scale is not known
};

// Holds three copies of its parameters. Values are a row of actions for each row of input.
class QNetwork {
 public:
  enum class Copy {
    online,   // is trained
    target,   // is bootstrapped from
    average,  // of the online one over recent updates
  };

  virtual ~QNetwork() = default;

  // Shows the network each observation and reward once, for it to find their scale.
  virtual void observe(const std::byte* /*row*/, double /*reward*/) {}

  virtual void values(Copy copy, const std::byte* rows, size_t count, float* out) = 0;

  // The online values, for the `descend` that comes next.
  virtual void values_to_train(const std::byte* rows, size_t count, float* out) = 0;

  // One step of Adam, given the slope of the loss in each value. The average then moves `share` of
  // the way to the new parameters.
  virtual void descend(const float* gradients, double learning_rate, double share) = 0;

  virtual void update_target() = 0;

  // Back to the first parameters.
  virtual void reset() = 0;

  // Reads the average, and sets every copy.
  virtual size_t n_weights() const = 0;
  virtual void get_weights(std::span<double> out) = 0;
  virtual void set_weights(std::span<const double> weights) = 0;

  virtual void serialize(Archive&) {}
};

struct MlpOptions {
  std::vector<int64_t> hidden{64, 64};
  bool normalize = true;  // keeps a running scale of each input, and of the rewards
  bool dueling = false;
  uint64_t seed = 0;
};

// A ReLU perceptron in single precision.
std::shared_ptr<QNetwork> native_q_network(const NetworkInput& input, int64_t n_actions,
                                           const MlpOptions& options, double max_grad_norm);

}  // namespace fastvfa
