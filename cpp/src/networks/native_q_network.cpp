#include "networks/adam.hpp"

namespace fastvfa {
namespace {

class NativeQNetwork final : public QNetwork {
 public:
  NativeQNetwork(const NetworkInput& input, int64_t n_actions, const NetworkOptions& options,
                 double max_grad_norm)
      : layers_(input, n_actions, options),
        adam_(layers_),
        max_grad_norm_(max_grad_norm),
        gradient_(layers_.zeros()) {
    reset();
  }

  void observe(const std::byte* row, double reward) override {
    layers_.normalizer().observe(row, reward);
  }

  void values(Copy copy, const std::byte* rows, size_t count, float* out) override {
    const auto& chosen = copy == Copy::online ? online_ : copy == Copy::target ? target_ : average_;
    layers_.forward(chosen, rows, count, out);
  }

  void values_to_train(const std::byte* rows, size_t count, float* out) override {
    layers_.forward(online_, rows, count, out);
  }

  void descend(const float* gradients, double learning_rate, double share) override {
    layers_.backward(online_, gradients, gradient_);
    const double norm = entries(gradient_).matrix().norm();
    if (!std::isfinite(norm)) {
      throw DivergenceError(
          "the gradient overflowed; the likely cause is a learning rate, rewards or observations "
          "that are too large, so lower learning_rate or rescale them");
    }
    const auto factor = static_cast<float>(std::min(max_grad_norm_ / (norm + 1e-6), 1.0));
    const auto kept = static_cast<float>(1 - share);
    float* average = average_.data();
    adam_.step(online_, gradient_, factor, learning_rate, [=](size_t at, const auto& online) {
      auto piece = piece_at(average + at);
      piece = online + kept * (piece - online);
    });
  }

  void update_target() override { target_ = online_; }

  void reset() override {
    layers_.normalizer().reset();
    start_from(layers_.initial_parameters());
  }

  size_t n_weights() const override { return layers_.n_weights(); }
  void get_weights(std::span<double> out) override { layers_.get_weights(average_, out); }

  void set_weights(std::span<const double> weights) override {
    layers_.set_weights(weights, online_);
    start_from(online_);
  }

  void raise_outputs(double amount, std::span<double> weights) const override {
    layers_.raise_outputs(amount, weights);
  }

  void serialize(Archive& archive) override {
    layers_.normalizer().serialize(archive);
    layers_.serialize(archive, "network.online", online_);
    layers_.serialize(archive, "network.target", target_);
    layers_.serialize(archive, "network.average", average_);
    adam_.serialize(archive, layers_);
  }

 private:
  void start_from(const Parameters& parameters) {
    online_ = target_ = average_ = parameters;
    adam_ = Adam(layers_);
  }

  Layers layers_;
  Adam adam_;
  double max_grad_norm_;
  Parameters online_, target_, average_, gradient_;
};

}  // namespace

std::shared_ptr<QNetwork> native_q_network(const NetworkInput& input, int64_t n_actions,
                                           const NetworkOptions& options, double max_grad_norm) {
  return std::make_shared<NativeQNetwork>(input, n_actions, options, max_grad_norm);
}

}  // namespace fastvfa
