#include "least_squares/idr.hpp"

#include <array>
#include <cmath>
#include <vector>

#include "fastvfa/base/random.hpp"

namespace fastvfa {
namespace {

// A step combines many long vectors. Taking them a segment at a time reads each from memory once.
struct Segment {
  static constexpr int64_t kLength = 512;

  int64_t first, count;

  [[gnu::noinline]] double dot(const Vector& x, const Vector& y) const {
    return x.segment(first, count).dot(y.segment(first, count));
  }

  // y = kept·y + scale·x
  [[gnu::noinline]] void add(Vector& y, double scale, const Vector& x, double kept = 1) const {
    double* __restrict out = y.data() + first;
    const double* in = x.data() + first;
    for (int64_t i = 0; i < count; ++i) out[i] = kept * out[i] + scale * in[i];
  }
};

// The names are the paper's. Each g is A times its u, and is orthogonal to the earlier shadow
// vectors p. The matrix m = pᵀg is thus lower triangular, and f = pᵀr.
class Idr {
 public:
  Idr(const LinearMap& a, Vector& x, const IdrOptions& options)
      : a_(a), options_(options), s_(options.s), x_(x), r_(x.size()) {}

  double solve(const Vector& b) {
    const double length = std::sqrt(Segment{0, b.size()}.dot(b, b));
    if (length == 0) {
      x_.setZero();
      return 0;
    }
    aim_ = options_.aim * length;
    for (double enough = options_.aim;; enough = options_.tolerance) {
      x_.isZero(0) ? void(r_.setZero()) : multiply(x_, r_);
      update([&](Segment segment) { segment.add(r_, 1, b, -1); });
      if (!(norm_ > enough * length) || products_ >= options_.most_products) return norm_ / length;
      start();
      while (cycle()) continue;
    }
  }

 private:
  using Numbers = std::array<double, IdrOptions::kLargestS>;

  template <class Visit>
  void each_segment(Visit visit) const {
    for (int64_t first = 0; first < x_.size(); first += Segment::kLength) {
      visit(Segment{first, std::min(Segment::kLength, x_.size() - first)});
    }
  }

  // Calls `change` on each segment, and measures the residual that it leaves.
  template <class Change>
  void update(Change change) {
    double squares = 0;
    each_segment([&](Segment segment) {
      change(segment);
      squares += segment.dot(r_, r_);
    });
    norm_ = std::sqrt(squares);
  }

  void multiply(const Vector& x, Vector& product) {
    ++products_;
    a_(x, product);
  }

  const Vector& preconditioned(const Vector& x) {
    if (!options_.preconditioner) return x;
    z_.resize(x.size());
    options_.preconditioner(x, z_);
    return z_;
  }

  bool goes_on() const { return norm_ > aim_ && products_ < options_.most_products; }

  Numbers shadow_of(const Vector& x) const {
    Numbers sums{};
    each_segment([&](Segment segment) {
      for (int i = 0; i < s_; ++i) sums[i] += segment.dot(p_[i], x);
    });
    return sums;
  }

  // Forward substitution with columns `first` to `end` of m. It leaves the coefficients in those
  // entries of `f`, and what remains of the right-hand side in the later ones.
  void substitute(Numbers& f, int first, int end) const {
    for (int j = first; j < end; ++j) {
      f[j] /= m_[j][j];
      for (int i = j + 1; i < s_; ++i) f[i] -= f[j] * m_[j][i];
    }
  }

  // New shadow vectors at each start make it unlikely that a breakdown repeats.
  void start() {
    for (int i = 0; i < s_; ++i) {
      p_[i].resize(x_.size());
      for (double& entry : p_[i]) entry = static_cast<int32_t>(shadows_.bits() >> 32) * 0x1p-31;
      g_[i].setZero(x_.size());
      u_[i].setZero(x_.size());
      m_[i] = {};
      m_[i][i] = 1;
    }
    t_.setZero(x_.size());
    omega_ = 1;
  }

  // Takes s + 1 products. Returns false once it has finished or broken down.
  bool cycle() {
    Numbers f = shadow_of(r_);
    for (int k = 0; k < s_; ++k) {
      if (!biorthogonal_step(k, f)) return false;
    }
    return minimal_residual_step();
  }

  // Makes the residual orthogonal to one more shadow vector.
  bool biorthogonal_step(int k, Numbers& f) {
    Numbers c = f;
    substitute(c, k, s_);
    each_segment([&](Segment segment) {
      segment.add(t_, 1, r_, 0);
      for (int i = k; i < s_; ++i) segment.add(t_, -c[i], g_[i]);
    });
    const Vector& direction = preconditioned(t_);
    each_segment([&](Segment segment) {
      segment.add(u_[k], omega_, direction, c[k]);
      for (int i = k + 1; i < s_; ++i) segment.add(u_[k], c[i], u_[i]);
    });
    multiply(u_[k], g_[k]);
    m_[k] = shadow_of(g_[k]);
    substitute(m_[k], 0, k);
    substitute(f, k, k + 1);
    if (!std::isfinite(f[k])) return false;
    update([&](Segment segment) {
      for (int i = 0; i < k; ++i) {
        segment.add(g_[k], -m_[k][i], g_[i]);
        segment.add(u_[k], -m_[k][i], u_[i]);
      }
      segment.add(r_, -f[k], g_[k]);
      segment.add(x_, f[k], u_[k]);
    });
    return goes_on();
  }

  // The best step along the residual can be so short that it spoils the later coefficients. So the
  // cosine that sets its length is kept from zero (Sleijpen and van der Vorst 1995).
  bool minimal_residual_step() {
    constexpr double kLeastCosine = 0.7;
    const Vector& direction = preconditioned(r_);
    multiply(direction, t_);
    double along = 0, squares = 0;
    each_segment([&](Segment segment) {
      along += segment.dot(t_, r_);
      squares += segment.dot(t_, t_);
    });
    const double length = std::sqrt(squares), cosine = along / length / norm_;
    omega_ = std::copysign(std::max(std::abs(cosine), kLeastCosine), cosine) * norm_ / length;
    if (!std::isfinite(omega_)) return false;
    update([&](Segment segment) {
      segment.add(x_, omega_, direction);
      segment.add(r_, -omega_, t_);
    });
    return goes_on();
  }

  const LinearMap& a_;
  const IdrOptions& options_;
  int s_, products_ = 0;
  Vector& x_;
  Vector r_, t_, z_;
  std::array<Vector, IdrOptions::kLargestS> p_, g_, u_;
  std::array<Numbers, IdrOptions::kLargestS> m_{};  // by column
  double omega_ = 1, norm_ = 0, aim_ = 0;
  Random shadows_;
};

}  // namespace

double solve_by_idr(const LinearMap& a, const Vector& b, Vector& x, const IdrOptions& options) {
  return Idr(a, x, options).solve(b);
}

}  // namespace fastvfa
