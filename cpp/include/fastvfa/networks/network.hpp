// What DQN and PQN need of a network, and the native one.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fastvfa/base/archive.hpp"
#include "fastvfa/features/features.hpp"

namespace fastvfa {

// The largest observation or reward that a network takes: its square must fit single precision.
inline constexpr double kLargestNetworkNumber = 1e15;

// Returns a network's output, or throws DivergenceError if it is not finite.
inline double checked_network_value(float value) {
  if (std::isfinite(value)) return value;
  throw DivergenceError(message("the network gave the value ", value,
                                "; the likely cause is a step size or observations that are too "
                                "large, so lower learning_rate or alpha, or rescale them"));
}

inline void check_network_weights(std::span<const double> weights) {
  for (const double weight : weights) require_between(weight, -1e30, 1e30, "each of the weights");
}

// The share of the way that an average moves towards a network's parameters. It covers about the
// last tenth of the `updates` so far, and at most `span` of them.
inline double averaging_share(int64_t updates, double span) {
  return 1 / std::min(span, 1 + static_cast<double>(updates) / 10);
}

// How observations become rows of a network's input.
struct NetworkInput {
  enum class Type { float32, uint8 };

  // A categorical dimension of the flattened observation, with `count` values from `start` on.
  struct Label {
    int64_t dimension, start, count;
  };

  // The input is the observation's numeric dimensions, followed by a one-hot code for each label.
  NetworkInput(const std::vector<int64_t>& shape, Type stored_as,
               const std::vector<Label>& labels = {});

  // The input is this map's features. Throws unless they lie within ±1.
  explicit NetworkInput(FeaturesPtr map);

  size_t size() const { return features->n_features(); }
  size_t row_bytes() const { return size() * (type == Type::uint8 ? 1 : 4); }
  // Writes the features as a dense row of `row_bytes()` bytes.
  void write(const FeatureVector& x, std::byte* row) const;

  // Encodes the range in order, calling `visit(first row's number, input rows, count)` per batch.
  void for_each_batch(const Observations& rows, RowRange range, InterruptCheck& interrupts,
                      const std::function<void(size_t, const std::byte*, size_t)>& visit) const;

  FeaturesPtr features;
  Type type;
  size_t n_numbers = 0;  // the leading inputs that are raw numbers, and so need normalising
};

// An action-value network with three copies of its parameters. Its input is `count` rows as
// `NetworkInput` writes them, and its output is a count × n_actions matrix.
class QNetwork {
 public:
  enum class Copy {
    online,   // is trained
    target,   // is bootstrapped from
    average,  // of the online one over recent updates
  };

  virtual ~QNetwork() = default;

  // Is called once for each new transition, so that the network can normalise inputs and rewards.
  virtual void observe(const std::byte* /*row*/, double /*reward*/) {}

  // Is called before a run of updates that never asks for the target's values.
  virtual void start_training() {}

  // Writes the action values under one copy of the parameters.
  virtual void values(Copy copy, const std::byte* rows, size_t count, float* out) = 0;

  // Writes the online values, and keeps what the next `descend` needs for its backward pass.
  virtual void values_to_train(const std::byte* rows, size_t count, float* out) = 0;

  // Takes one step of Adam, given the loss's gradient with respect to each value from the last
  // `values_to_train`. The average then moves `share` of the way to the new parameters.
  virtual void descend(const float* gradients, double learning_rate, double share) = 0;

  // Copies the online parameters to the target.
  virtual void update_target() = 0;

  // Restores the initial parameters in every copy, and resets the optimiser.
  virtual void reset() = 0;

  // The length of the flat vector that the next two functions take.
  virtual size_t n_weights() const = 0;
  // Copies out the averaged parameters.
  virtual void get_weights(std::span<double> out) = 0;
  // Sets all three copies.
  virtual void set_weights(std::span<const double> weights) = 0;

  // Changes a copy of those weights so that every value is `amount` higher. A network that cannot
  // is never given an initial value.
  virtual void raise_outputs(double /*amount*/, std::span<double> /*weights*/) const {}

  // Writes or reads the network's state. The default suits a network that is saved elsewhere.
  virtual void serialize(Archive&) {}
};

// The layout of an observation that is a picture, or a stack of them.
struct Picture {
  int64_t frames = 1, height = 0, width = 0, channels = 0;
  bool channels_last = true;

  int64_t size() const { return frames * height * width * channels; }
};

// The square filters of one convolution.
struct Filters {
  int64_t count, size, stride;
};

struct NetworkOptions {
  Picture picture{};  // only for convolutions
  std::vector<Filters> convolutions{};
  std::vector<int64_t> hidden{64, 64};
  bool normalizes_hidden = false;
  // Otherwise a convolution has no bias either, so that empty patches give zeros to be skipped.
  bool normalizes_convolutions = false;
  bool normalize = true;  // keeps a running scale of each input, and of the rewards
  bool dueling = false;
  uint64_t seed = 0;
  bool starts_at_zero = false;  // the last layer does, so that every output is exactly zero
  double initial_density = 1;   // below 1, the share of the weights that do not start at zero
};

// The native network, in single precision. Gradients are clipped to `max_grad_norm`.
std::shared_ptr<QNetwork> native_q_network(const NetworkInput& input, int64_t n_actions,
                                           const NetworkOptions& options, double max_grad_norm);

}  // namespace fastvfa
