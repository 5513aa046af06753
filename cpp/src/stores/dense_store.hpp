// Weights and their trace for dense features. The operations are those of SparseStore.
#pragma once

#include <Eigen/Core>

#include "fastvfa/rules/rule.hpp"
#include "stores/store.hpp"

namespace fastvfa {

class DenseStore {
 public:
  explicit DenseStore(const Rule& owner)
      : n_actions_(owner.n_actions()),
        shared_(owner.features()->traits().per_action),
        boosts_(owner.boosts()) {
    require_memory(16.0 * static_cast<double>(owner.n_weights()), "the weights",
                   "use fewer features");
    weights_.setZero(owner.features()->n_features(), owner.columns());
    trace_ = weights_;
  }

  void values(const FeatureVector& x, double* out) const {
    for (int a = 0; a < n_actions_; ++a) out[a] = value(x, a);
  }

  double value(const FeatureVector& x, int action) const {
    return weights_.col(column(action)).dot(of(x, action));
  }

  void prefetch(const FeatureVector&) const {}

  double squared_norm(const FeatureVector& x, int action) const {
    return boosts_.empty() ? of(x, action).squaredNorm() : of(x, action).dot(boosted(x, action));
  }

  [[gnu::always_inline]] Products products(const FeatureVector& x, int action) const {
    return {value(x, action), scale_ * trace_.col(column(action)).dot(of(x, action))};
  }

  double add_trace(const FeatureVector& x, int action, double amount) {
    trace_.col(column(action)) += amount / scale_ * boosted(x, action);
    return value(x, action);
  }

  double replace_trace(const FeatureVector& x, int action, double amount) {
    auto trace = trace_.col(column(action)).array();
    trace =
        (of(x, action).array() == 0).select(trace, amount / scale_ * boosted(x, action).array());
    return value(x, action);
  }

  void add_weights(const FeatureVector& x, int action, double amount) {
    weights_.col(column(action)) += amount * boosted(x, action);
  }

  void add_to_every_column(std::span<const double> direction, double amount) {
    weights_.colwise() += amount * Eigen::VectorXd::Map(direction.data(), weights_.rows());
  }

  void step(double amount) { weights_ += amount * scale_ * trace_; }

  void decay(double factor) {
    scale_ *= factor;
    if (scale_ > kScaleRange && scale_ < 1 / kScaleRange) return;
    trace_ *= scale_;
    scale_ = 1;
    // The trace of an inactive feature would decay into denormal numbers, which are slow.
    trace_ = (trace_.array().abs() < 1e-200).select(0.0, trace_);
    check_trace(trace_.cwiseAbs().maxCoeff());
  }

  void get_weights(std::span<double> out) const {
    Eigen::MatrixXd::Map(out.data(), weights_.cols(), weights_.rows()) = weights_.transpose();
  }

  void set_weights(std::span<const double> weights) {
    decay(0);
    weights_ = Eigen::MatrixXd::Map(weights.data(), weights_.cols(), weights_.rows()).transpose();
  }

  void scale_weights(double factor) { weights_ *= factor; }

  using Trace = Eigen::MatrixXd;

  Trace trace() const { return scale_ * trace_; }

  Trace take_trace() {
    Trace taken = trace();
    decay(0);
    return (taken.array().abs() < 1e-200).select(0.0, taken);
  }

  double put_trace(const Trace& trace) {
    trace_ = trace;
    scale_ = 1;
    if (boosts_.empty()) return weights_.cwiseProduct(trace).sum();
    double product = 0;
    for (int64_t at = 0; at < trace.cols(); ++at) {
      product += boosts_.product_with_plain(weights_.col(at).data(), trace.col(at).data());
    }
    return product;
  }

  void serialize_trace(Archive& archive, Trace& trace) const {
    trace.resize(trace_.rows(), trace_.cols());
    archive.fixed("trace.values", std::span(trace.data(), trace.size()));
  }

  void reset() {
    decay(0);
    weights_.setZero();
  }

  void serialize(Archive& archive) {
    archive.fixed("weights", std::span(weights_.data(), weights_.size()));
    archive.fixed("trace.values", std::span(trace_.data(), trace_.size()));
    archive.scalar("trace.scale", scale_);
    Archive::check(scale_ > kScaleRange && scale_ < 1 / kScaleRange, "trace");
  }

 private:
  int column(int action) const { return shared_ ? 0 : action; }

  Eigen::Map<const Eigen::VectorXd> of(const FeatureVector& x, int action) const {
    return {x.values + (shared_ ? action * weights_.rows() : 0), weights_.rows()};
  }

  // The direction of a step. It is valid until the next call.
  Eigen::Map<const Eigen::VectorXd> boosted(const FeatureVector& x, int action) const {
    if (boosts_.empty()) return of(x, action);
    boosted_.resize(weights_.rows());
    boosts_.direction(
        {Layout::dense, static_cast<int>(weights_.rows()), nullptr, of(x, action).data()},
        boosted_.data());
    return {boosted_.data(), boosted_.size()};
  }

  int n_actions_;
  bool shared_;  // each action has its own features, and all share one column of weights
  const Boosts& boosts_;
  mutable Eigen::VectorXd boosted_;
  Eigen::MatrixXd weights_, trace_;
  double scale_ = 1;  // the true trace is scale_ · trace_
};

}  // namespace fastvfa
