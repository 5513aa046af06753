// The direction in which the default step size moves the weights of features that the user chose.
//
// One step size cannot suit a feature near 1,000 and another near 0.001. So the step of a small
// feature's weight is multiplied by a boost, which makes it learn as if it were as large as the
// largest. Dense features that vary little around a large mean are centred too, or they would be
// hard to tell from a bias. Both are preconditioners, so TD converges to the same weights.
#pragma once

#include <span>
#include <vector>

#include "fastvfa/base/archive.hpp"
#include "fastvfa/features/feature_vector.hpp"

namespace fastvfa {

class Boosts {
 public:
  // Independent features with means μ and spreads σ have second moments of diag(σ²) + μμᵀ. The
  // preconditioner is the inverse of that matrix, times `size`².
  struct Centering {
    std::vector<double> means, inverse_spreads;
    double size = 0;
  };

  // A feature that is not to be learned has a factor of at most this.
  static constexpr double kDropped = 1e-12;
  static bool is_dropped(double factor) { return factor < 2 * kDropped; }

  Boosts() = default;
  // `factors` has an entry for each feature, or none if all are 1 and nothing is centred.
  explicit Boosts(std::vector<double> factors) : factors_(std::move(factors)) {}
  Boosts(std::vector<double> factors, Centering centering)
      : factors_(std::move(factors)), centering_(std::move(centering)) {}

  // Whether the direction is x itself.
  bool empty() const { return factors_.empty(); }

  // A rule that treats each weight separately uses only these factors, and so centres nothing.
  double operator[](size_t feature) const { return factors_[feature]; }
  const std::vector<double>& factors() const { return factors_; }
  bool drops(size_t feature) const { return !empty() && is_dropped(factors_[feature]); }
  bool centers() const { return !centering_.means.empty(); }
  const Centering& centering() const { return centering_; }

  // How far x is from the means. Only a usual x is centred.
  enum class Distance { usual, outlying, extreme };
  Distance distance(const FeatureVector& x) const;

  // Shrinks the weights of each feature in which x is far out, until it counts for no more than a
  // mild outlier. The values at the means stay the same. `weights` has a row for each feature.
  void shrink_for(const FeatureVector& x, std::span<double> weights) const;

  // The functions below need boosts that are not empty, and an x that has values.

  // Writes an entry of the direction for each of x's.
  void direction(const FeatureVector& x, double* out) const;

  // x · direction, which is how far a step of size 1 moves the value, per unit of TD error.
  double norm(const FeatureVector& x) const;

  // `trace` is a sum of the directions of dense vectors. Returns `weights` times that sum of the
  // vectors themselves.
  double product_with_plain(const double* weights, const double* trace) const;

  // How much the values vary for a change of 1 in a feature's weight, relative to the largest.
  double spread(size_t feature) const;

  void serialize(Archive& archive, size_t n_features);

 private:
  // For u = (x − μ)/σ and g = μ/σ, these are u·u, g·u and g·g.
  struct Products {
    double uu, gu, gg;
  };

  bool find_products(const FeatureVector& x, Products& found) const;

  std::vector<double> factors_;
  Centering centering_;
};

}  // namespace fastvfa
