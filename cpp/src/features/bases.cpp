// The dense bases: Fourier, polynomial and radial.
#include <Eigen/Core>
#include <algorithm>
#include <numbers>

#include "base/trigonometry.hpp"
#include "features/checks.hpp"

namespace fastvfa {
namespace {

class BoundedBasis : public FiniteInputFeatures {
 protected:
  explicit BoundedBasis(const Bounds& bounds) : bounds_(bounds) {
    traits_.input = checked_input(bounds);
    traits_.constant = {0, 1};
  }

  int dimensions() const { return static_cast<int>(bounds_.low.size()); }

  // Clipped and scaled to [0, 1].
  double unit(const Observation& obs, int d) const {
    check_finite(obs.values[d], d);
    return std::clamp(scaled(obs.values[d], d), 0.0, 1.0);
  }

  template <class Number>
  Number scaled(const Number& value, int d) const {
    return (value - bounds_.low[d]) / (bounds_.high[d] - bounds_.low[d]);
  }

 private:
  Bounds bounds_;
};

// cos(π c·s) is the real part of a product of one rotation per dimension, so a dimension costs
// one sine and cosine and a feature costs one complex product.
class Fourier final : public BoundedBasis {
 public:
  Fourier(const Bounds& bounds, int64_t order)
      : BoundedBasis(bounds), order_(static_cast<int>(order)) {
    require_between(order, 0, kMostActive, "order");
    traits_.n_features = checked_count(std::pow(order_ + 1.0, dimensions()), kMostActive,
                                       "use a lower order, or a TileCoder");
    traits_.capacity = 2 * static_cast<size_t>(n_features());
  }

  int write(const Observation& obs, int32_t*, double* real) const override {
    double* imaginary = real + n_features();
    real[0] = 1;
    imaginary[0] = 0;
    for (int d = dimensions() - 1, filled = 1; d >= 0; --d, filled *= order_ + 1) {
      const auto [cosine, sine] = rotation(std::numbers::pi * unit(obs, d));
      double c = 1, s = 0;
      for (int k = 1; k <= order_; ++k) {
        const double turned = c * cosine - s * sine;
        s = s * cosine + c * sine;
        c = turned;
        rotate(real, imaginary, filled, c, s, real + k * filled, imaginary + k * filled);
      }
    }
    return n_features();
  }

 private:
  static void rotate(const double* real, const double* imaginary, int count, double c, double s,
                     double* __restrict real_out, double* __restrict imaginary_out) {
    for (int i = 0; i < count; ++i) {
      real_out[i] = real[i] * c - imaginary[i] * s;
      imaginary_out[i] = real[i] * s + imaginary[i] * c;
    }
  }

  int order_;
};

// The monomials of each degree are those of the degree below, times a variable.
class Polynomial final : public BoundedBasis {
 public:
  Polynomial(const Bounds& bounds, int64_t degree) : BoundedBasis(bounds) {
    require_between(degree, 0, 1000, "degree");
    double terms = 1;
    for (int k = 1; k <= degree; ++k) terms = terms * (dimensions() + k) / k;
    traits_.n_features = checked_count(terms, kMostActive, "use a lower degree");
    traits_.capacity = 1 + static_cast<size_t>(std::max(n_features(), dimensions()));

    std::vector<int> starts(dimensions());
    std::iota(starts.begin(), starts.end(), 1);
    int filled = dimensions() + 1;
    for (int k = 2; k <= degree; ++k) {
      const int end = filled;
      for (int d = 0; d < dimensions(); ++d) {
        products_.push_back({d, starts[d], end - starts[d], filled});
        starts[d] = filled;
        filled += products_.back().count;
      }
    }
  }

  int write(const Observation& obs, int32_t*, double* values) const override {
    values[0] = 1;
    for (int d = 0; d < dimensions(); ++d) values[1 + d] = 2 * unit(obs, d) - 1;
    multiply_out(values);
    return n_features();
  }

  // A few monomials would not fill a SIMD vector, so each lane takes a different observation.
  FeatureRows encode_rows(const Rows& rows, FeatureBuffer& room) const override {
    const size_t width = n_features();
    if (traits_.capacity > kFewMonomials) return Features::encode_rows(rows, room);
    check_rows(rows);
    room.make_room((rows.count + kLanes) * width);
    const FeatureRows encoded = room_for(rows, width, room);
    Lanes terms[kFewMonomials];
    terms[0] = 1;
    for (size_t first = 0; first < rows.count; first += kLanes) {
      const size_t count = std::min(kLanes, rows.count - first);
      for (int d = 0; d < dimensions(); ++d) {
        const double* column = rows.values + first * rows.width + d;
        Lanes given = Lanes::Zero();
        if (count == kLanes) {
          for (size_t lane = 0; lane < kLanes; ++lane) given[lane] = column[lane * rows.width];
        } else {
          for (size_t lane = 0; lane < count; ++lane) given[lane] = column[lane * rows.width];
        }
        terms[1 + d] = 2 * scaled(given, d).max(0).min(1) - 1;
      }
      multiply_out(terms);
      double* out = room.value_room() + first * width;
      for (size_t at = 0; at < width; ++at) {
        for (size_t lane = 0; lane < kLanes; ++lane) out[lane * width + at] = terms[at][lane];
      }
    }
    return encoded;
  }

 private:
  static constexpr size_t kLanes = 16, kFewMonomials = 128;
  using Lanes = Eigen::Array<double, kLanes, 1>;

  // Fills in the higher monomials, given the constant and the variables at the front of `terms`.
  template <class Number>
  void multiply_out(Number* terms) const {
    for (const auto& [d, from, count, to] : products_) {
      const Number variable = terms[1 + d], *lower = terms + from;
      Number* __restrict higher = terms + to;
      for (int i = 0; i < count; ++i) higher[i] = variable * lower[i];
    }
  }

  struct Run {
    int dimension, from, count, to;
  };
  std::vector<Run> products_;
};

class RadialBasis final : public FiniteInputFeatures {
 public:
  RadialBasis(const std::vector<int64_t>& shape, const std::vector<double>& centers,
              const std::vector<double>& width) {
    traits_.input = {InputSpec::Kind::array, shape};
    const size_t size = traits_.input.size();
    require(size > 0 && !centers.empty() && centers.size() % size == 0,
            "centers must hold at least one row of at least one dimension");
    require(width.size() == size, "width must be one number, or one for each dimension");
    for (const double center : centers) require_usable(center, "each of the centers");
    for (const double value : width) require_between(value, 1e-40, kLargestNumber, "width");
    traits_.n_features =
        checked_count(static_cast<double>(centers.size() / size), kMostActive, "use fewer centers");
    traits_.capacity = (n_features() + kLanes - 1) / kLanes * kLanes;
    centers_.setZero(traits_.capacity * size);
    for (size_t at = 0; at < centers.size(); ++at) {
      const size_t center = at / size, lane = center % kLanes;
      centers_[(center - lane) * size + at % size * kLanes + lane] = centers[at];
    }
    sharpness_ = 0.5 / Eigen::ArrayXd::Map(width.data(), size).square();
  }

  int write(const Observation& obs, int32_t*, double* values) const override {
    check(obs);
    write_rows<1>(obs.values.data(), values);
    return n_features();
  }

  FeatureRows encode_rows(const Rows& rows, FeatureBuffer& room) const override {
    check_rows(rows);
    const FeatureRows encoded = room_for(rows, n_features(), room);
    size_t at = 0;
    const auto out = [&] { return room.value_room() + at * n_features(); };
    for (; at + 4 <= rows.count; at += 4) write_rows<4>(rows.values + at * rows.width, out());
    for (; at < rows.count; ++at) write_rows<1>(rows.values + at * rows.width, out());
    return encoded;
  }

 private:
  static constexpr int kLanes = 8;
  using Lanes = Eigen::Array<double, kLanes, 1>;

  // Works only in whole SIMD vectors, since Eigen's scalar exp rounds differently and results would
  // then depend on alignment. The last vector goes first, because it spills into the next row.
  template <int kRows>
  void write_rows(const double* obs, double* values) const {
    // Beyond this exponent a feature is set to zero, to avoid slow denormal numbers later.
    constexpr double kFar = 230;
    const int64_t width = sharpness_.size(), count = n_features();
    for (int64_t first = traits_.capacity - kLanes; first >= 0; first -= kLanes) {
      Lanes distances[kRows];
      for (Lanes& distance : distances) distance.setZero();
      for (int64_t d = 0; d < width; ++d) {
        const Lanes centers = Lanes::Map(&centers_[first * width + d * kLanes]);
        for (int row = 0; row < kRows; ++row) {
          distances[row] += sharpness_[d] * (centers - obs[row * width + d]).square();
        }
      }
      for (int row = 0; row < kRows; ++row) {
        const Lanes closeness = (-distances[row].min(kFar)).exp();
        Lanes::Map(values + row * count + first) = (distances[row] < kFar).select(closeness, 0.0);
      }
    }
  }

  Eigen::ArrayXd centers_;  // in groups of kLanes centres, each stored dimension by dimension
  Eigen::ArrayXd sharpness_;
};

}  // namespace

FeaturesPtr fourier(const Bounds& bounds, int64_t order) {
  return std::make_shared<Fourier>(bounds, order);
}

FeaturesPtr polynomial(const Bounds& bounds, int64_t degree) {
  return std::make_shared<Polynomial>(bounds, degree);
}

FeaturesPtr radial_basis(const std::vector<int64_t>& shape, const std::vector<double>& centers,
                         const std::vector<double>& width) {
  return std::make_shared<RadialBasis>(shape, centers, width);
}

}  // namespace fastvfa
