#include "least_squares/equations.hpp"

namespace fastvfa {
namespace {

int rows_per_product(const Shape& shape) { return std::clamp(shape.features, 64, 256); }

// A stride that is an odd number of cache lines keeps a row's entries in different cache sets.
int64_t staggered(int64_t size) { return ((size + 7) / 8 | 1) * 8; }

// One plain loop: for short rows, Eigen's handling of alignment costs more than the arithmetic.
void combine(int size, double first_scale, const double* first, double second_scale,
             const double* second, const double* right, double* __restrict left_out,
             double* __restrict right_out) {
  for (int i = 0; i < size; ++i) {
    left_out[i] = first_scale * first[i] + second_scale * second[i];
    right_out[i] = right[i];
  }
}

class DirectSystem final : public System {
 public:
  DirectSystem(Matrix a, const Vector& sizes, std::vector<int64_t> seen)
      : seen_(std::move(seen)), factors_(std::move(a), sizes) {
    require(seen_.empty() || !factors_.singular(),
            "the equations have no single solution: some features repeat others, or with gamma = 1 "
            "the episodes never end; raise ridge, or lower gamma");
  }

  void solve(const Vector& b, Vector& solution, bool transposed, Pacer&) override {
    solution.setZero(b.size());
    if (!seen_.empty()) solution(seen_) = factors_.solve(b(seen_), transposed);
  }

 private:
  std::vector<int64_t> seen_;
  Factorization factors_;
};

}  // namespace

void Equations::require_room(const Shape& shape, int copies) {
  const double size = static_cast<double>(shape.size());
  const double waiting = shape.dense ? 2.0 * size * shape.columns * rows_per_product(shape) : 0;
  require_memory(8 * (copies * size * size + waiting),
                 message("the ", shape.size(), " × ", shape.size(), " matrices of least squares"),
                 "use fewer features, sparse ones with the iterative solver, or a TD method");
}

Equations::Equations(const Shape& shape, double lam, Ridge ridge, bool unit)
    : shape_(shape),
      lam_(lam),
      stride_(staggered(shape.size())),
      scales_(shape.size(), ridge, unit) {
  require_room(shape);
  a_.resize(stride_ * shape.size());
  b_.setZero(shape.size());
  earlier_b_ = b_;
  trace_.setZero(lam > 0 ? shape.size() : 0);
  waiting_.resize(shape.dense ? static_cast<size_t>(shape.columns) * shape.columns : 0);
}

Equations::Storage Equations::stored() const {
  return {const_cast<double*>(a_.data()), shape_.size(), shape_.size(),
          Eigen::OuterStride<>(stride_)};
}

Terms Equations::trace() const {
  return lam_ > 0 ? Terms{shape_.features, nullptr, trace_.data()} : last_.view();
}

void Equations::add(const Sample& s) {
  // The same state is not enough: the row before must have bootstrapped from this very action.
  const Terms last = trace(), next = next_.view();
  const bool joined =
      discount_ != 0 && s.continues && last.first == s.x.first && next.first == s.x.first &&
      (!shape_.shared() || (next.count == s.x.count && next.dense() == s.x.dense()));
  const double tail = -discount_ * (lam_ > 0 ? 1 : rho_);
  if (!joined && tail != 0) add_outer(last, tail, {}, 0, next);
  add_outer(s.x, s.rho, last, joined ? tail * (1 - s.rho * lam_) : 0, s.x);
  scales_.observe(s);

  if (lam_ > 0) {
    // An entry left to decay would sink into slow denormals.
    const double decay = joined ? s.rho * discount_ * lam_ : 0;
    trace_ = (trace_.array().abs() > 1e-150).select(decay * trace_, 0.0);
    s.x.add_to(trace_.data(), s.rho);
    if (s.reward != 0) b_ += s.reward * trace_;
  } else {
    s.x.add_to(b_.data(), s.rho * s.reward);
    if (s.discount != 0) last_.assign(s.x);
  }
  if (s.discount != 0) next_.assign(s.next);
  rho_ = s.rho;
  discount_ = s.discount;
  if (++recent_rows_ >= 1024 + shape_.size() * shape_.size() / 8) carry_over();
}

void Equations::carry_over() {
  if (earlier_a_.size() == 0) earlier_a_.setZero(shape_.size(), shape_.size());
  earlier_a_ += stored();
  earlier_b_ += b_;
  stored().setZero();
  b_.setZero();
  recent_rows_ = 0;
}

// A += (first_scale·first + second_scale·second)·rightᵀ, with both in one column's block.
void Equations::add_outer(const Terms& first, double first_scale, const Terms& second,
                          double second_scale, const Terms& right) {
  if (!shape_.dense) {
    right.for_each([&](int64_t at, double value) {
      double* column = a_.data() + at * stride_;
      first.add_to(column, first_scale * value);
      if (second_scale != 0) second.add_to(column, second_scale * value);
    });
    return;
  }
  if (first.count == 0 || right.count == 0) return;
  const size_t block =
      shape_.columns == 1 ? 0 : (first.first * shape_.columns + right.first) / shape_.features;
  auto& [left_rows, right_rows, count] = waiting_[block];
  if (left_rows.size() == 0) {
    left_rows.resize(shape_.features, rows_per_product(shape_));
    right_rows.resizeLike(left_rows);
  }
  const double* extra = second.count > 0 ? second.values : first.values;
  combine(shape_.features, first_scale, first.values, second.count > 0 ? second_scale : 0, extra,
          right.values, &left_rows(0, count), &right_rows(0, count));
  if (++count < left_rows.cols()) return;
  add_waiting(stored(), block);
  count = 0;
}

void Equations::add_waiting(Eigen::Ref<Matrix> a, size_t block) const {
  const auto& [left, right, count] = waiting_[block];
  if (count == 0) return;
  const int64_t n = shape_.features;
  add_outer_products(a.block(block / shape_.columns * n, block % shape_.columns * n, n, n),
                     left.leftCols(count), right.leftCols(count));
}

Matrix Equations::a() const {
  Matrix a = stored();
  if (earlier_a_.size() > 0) a += earlier_a_;
  for (size_t block = 0; block < waiting_.size(); ++block) add_waiting(a, block);
  const double tail = -discount_ * (lam_ > 0 ? 1 : rho_);
  if (tail != 0) {
    next_.view().for_each(
        [&](int64_t at, double value) { trace().add_to(&a(0, at), tail * value); });
  }
  if (std::isfinite(a.sum() + b().sum())) return a;
  throw DivergenceError(
      "the sums of least squares overflowed; the likely cause is importance ratios too large for "
      "lam, so lower lam");
}

void Equations::merge(const Equations& other) {
  stored() += other.a();
  b_ += other.b();
  scales_.merge(other.scales_);
}

Matrix Equations::weights(Matrix b, const std::vector<double>& levels, Pacer& pacer) const {
  Matrix full = a();
  const Vector row_sums = full.rowwise().sum();
  const auto solver = system(std::move(full));
  Vector solution;
  for (int64_t k = 0; k < b.cols(); ++k, pacer.tick()) {
    solver->solve(b.col(k) - levels[k] * row_sums, solution, false, pacer);
    b.col(k) = solution.array() + levels[k];
  }
  return b;
}

std::unique_ptr<System> Equations::system(Matrix full) const {
  std::vector<int64_t> seen;
  for (int64_t at = 0; at < shape_.size(); ++at) {
    if (scales_.seen(at)) seen.push_back(at);
  }
  // Squeezes out, in place, the weights that no row has touched.
  const auto size = std::ssize(seen);
  Vector sizes(size);
  for (int64_t j = 0; j < size; ++j) {
    double* column = full.data() + j * size;
    for (int64_t i = 0; size < full.rows() && i < size; ++i) column[i] = full(seen[i], seen[j]);
    column[j] += scales_.ridge(seen[j]) + scales_.floor(column[j]);
    sizes[j] = scales_.size(seen[j]);
  }
  full.resize(1, full.size());
  full.conservativeResize(1, size * size);
  full.resize(size, size);
  return std::make_unique<DirectSystem>(std::move(full), sizes, std::move(seen));
}

void Equations::serialize(Archive& archive) {
  archive.fixed("equations.a", std::span<double>(a_));
  archive.fixed("equations.b", span_of(b_));
  bool carried = earlier_a_.size() > 0;
  archive.flag("equations.carried", carried);
  if (carried) earlier_a_.resize(shape_.size(), shape_.size());
  archive.fixed("equations.earlier_a", std::span(earlier_a_.data(), earlier_a_.size()));
  archive.fixed("equations.earlier_b", span_of(earlier_b_));
  archive.count("equations.recent_rows", recent_rows_);
  archive.fixed("equations.trace", span_of(trace_));
  last_.serialize(archive, "equations.last", shape_);
  next_.serialize(archive, "equations.next", shape_);
  archive.scalar("equations.rho", rho_);
  archive.scalar("equations.discount", discount_);
  scales_.serialize(archive);

  std::vector<int32_t> counts;
  std::vector<double> rows;
  for (const Waiting& waiting : waiting_) {
    counts.push_back(waiting.count);
    for (const Matrix* side : {&waiting.left, &waiting.right}) {
      rows.insert(rows.end(), side->data(), side->data() + side->rows() * waiting.count);
    }
  }
  archive.fixed("equations.waiting.counts", std::span(counts));
  archive.growing("equations.waiting", rows);
  size_t used = 0;
  for (size_t block = 0; archive.loading() && block < waiting_.size(); ++block) {
    const int count = waiting_[block].count = counts[block];
    const size_t size = static_cast<size_t>(count) * shape_.features;
    Archive::check(count >= 0 && count < rows_per_product(shape_) && used + 2 * size <= rows.size(),
                   "equations.waiting");
    for (Matrix* side : {&waiting_[block].left, &waiting_[block].right}) {
      side->resize(shape_.features, rows_per_product(shape_));
      std::copy_n(rows.begin() + std::exchange(used, used + size), size, side->data());
    }
  }
}

}  // namespace fastvfa
