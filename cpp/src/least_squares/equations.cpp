#include "least_squares/equations.hpp"

namespace fastvfa {
namespace {

// The trace's shared scale is folded in before it falls below this. A lower limit would add
// rounding error to b.
constexpr double kTraceRange = 1e-2;

// A short log repeats too few feature vectors to repay grouping them.
constexpr int64_t kUngroupedRows = 2048;

// A stride that is an odd number of cache lines keeps a row's entries in different cache sets.
int64_t staggered(int64_t size) { return ((size + 7) / 8 | 1) * 8; }

void mirror_lower_triangle(MatrixRef a) {
  constexpr int64_t kSide = 64;  // a square at a time, for the cache
  for (int64_t first = 0; first < a.rows(); first += kSide) {
    for (int64_t j = first + 1; j < a.rows(); ++j) {
      for (int64_t i = first; i < std::min(j, first + kSide); ++i) a(i, j) = a(j, i);
    }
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

  void solve(const Vector& b, Vector& solution, InterruptCheck&) override {
    solution.setZero(b.size());
    if (!seen_.empty()) solution(seen_) = factors_.solve(b(seen_));
  }

 private:
  std::vector<int64_t> seen_;
  Factorization factors_;
};

}  // namespace

void Equations::require_room(const Shape& shape, int copies) {
  const double size = static_cast<double>(shape.size());
  const double pairs = shape.dense ? std::pow(shape.columns, 2) : 0;
  require_memory(8 * copies * size * size + pairs * DenseProducts::most_bytes(shape.features),
                 message("the ", shape.size(), " × ", shape.size(), " matrices of least squares"),
                 "use fewer features, sparse ones with the iterative solver, or a TD method");
}

Equations::Equations(const Shape& shape, double lam, Ridge ridge, bool unit)
    : shape_(shape),
      lam_(lam),
      stride_(staggered(shape.size())),
      scales_(shape, ridge, unit),
      symmetric_(shape.dense) {
  require_room(shape);
  a_.resize(stride_ * shape.size());
  b_.setZero(shape.size());
  earlier_b_ = b_;
  trace_.setZero(lam > 0 ? shape.size() : 0);
  dense_.resize(shape.dense ? static_cast<size_t>(shape.columns) * shape.columns : 0,
                DenseProducts(shape.features));
}

Equations::Storage Equations::stored() const {
  return {const_cast<double*>(a_.data()), shape_.size(), shape_.size(),
          Eigen::OuterStride<>(stride_)};
}

Terms Equations::trace() const {
  return lam_ > 0 ? Terms{shape_.features, nullptr, trace_.data()} : last_.view();
}

void Equations::add(const Sample& s) {
  // The last transition's tail can join this outer product only if it bootstrapped from this same
  // state and action.
  const Terms last = trace(), next = next_.view();
  const bool joined =
      discount_ != 0 && s.continues && last.first == s.x.first && next.first == s.x.first &&
      (!shape_.shared() || (next.count == s.x.count && next.dense() == s.x.dense()));
  const double tail = -discount_ * scale_;
  if (!joined && tail != 0) add_outer({last, tail, {}, 0, next});
  add_outer({s.x, s.rho, last, joined ? tail * ((next.count > 0) - s.rho * lam_) : 0, s.x});
  scales_.observe(s);

  if (lam_ > 0) {
    add_to_trace(s, joined ? s.rho * discount_ * lam_ : 0);
  } else {
    s.x.add_to(b_.data(), s.rho * s.reward);
    scale_ = s.rho;
    if (s.discount != 0) joined ? std::swap(last_, next_) : last_.assign(s.x);
  }
  if (s.discount != 0) next_.assign(s.next);
  discount_ = s.discount;
  ++recent_rows_;
  if (rows_until_flush() <= 0) flush_recent_sums();
}

bool Equations::trace_needs_folding(double decay) const {
  const double scale = scale_ * decay;
  return !(scale > kTraceRange && scale <= 1) || unfolded_rows_ >= 256;
}

void Equations::add_to_trace(const Sample& s, double decay) {
  const bool folds = trace_needs_folding(decay);
  scale_ *= decay;
  ++unfolded_rows_;
  if (folds) fold_trace();
  const double amount = s.rho / scale_, correction = amount * sum_;
  double* __restrict trace = trace_.data(), * __restrict b = b_.data();
  s.x.for_each([=](int64_t at, double value) {
    trace[at] += amount * value;
    b[at] -= correction * value;
  });
  sum_ += s.reward * scale_;
}

void Equations::fold_trace() {
  b_ += sum_ * trace_;
  // An entry left to decay would become a denormal number, which is slow.
  trace_ = (trace_.array().abs() > 1e-150).select(scale_ * trace_, 0.0);
  scale_ = 1;
  sum_ = 0;
  unfolded_rows_ = 0;
}

void Equations::flush_groups() {
  if (!grouped_.empty()) grouped_.add_to(stored(), sparse_);
  grouped_.clear();
}

void Equations::flush_recent_sums() {
  flush_groups();
  sparse_.add_to(stored());
  if (earlier_a_.size() == 0) earlier_a_.setZero(shape_.size(), shape_.size());
  earlier_a_ += stored();
  earlier_b_ += b_;
  stored().setZero();
  b_.setZero();
  recent_rows_ = 0;
}

[[gnu::always_inline]] inline void Equations::add_outer(const OuterProduct& product) {
  const Terms &left = product.first, &right = product.right;
  if (!shape_.dense) {
    if (recent_rows_ >= kUngroupedRows && grouped_.takes(product)) {
      if (grouped_.push(product)) flush_groups();
    } else if (sparse_.push(product, shape_.features)) {
      sparse_.add_to(stored());
    }
    return;
  }
  if (left.count == 0 || right.count == 0) return;
  if (symmetric_ && (&left != &right || product.second_scale != 0)) end_symmetry();
  const size_t block =
      shape_.columns == 1 ? 0 : (left.first * shape_.columns + right.first) / shape_.features;
  if (!dense_[block].push(product)) return;
  add_waiting(stored(), block);
  dense_[block].clear();
}

void Equations::end_symmetry() {
  if (!std::exchange(symmetric_, false)) return;
  // Usually symmetry ends at the second transition, before there is anything to mirror.
  if (recent_rows_ >= DenseProducts::most_waiting(shape_.features) || earlier_a_.size() > 0) {
    mirror_lower_triangle(stored());
    mirror_lower_triangle(earlier_a_);
  }
}

void Equations::add_waiting(MatrixRef a, size_t block) const {
  const int64_t n = shape_.features;
  dense_[block].add_to(a.block(block / shape_.columns * n, block % shape_.columns * n, n, n),
                       symmetric_);
}

Vector Equations::b() const {
  return lam_ > 0 ? Vector(b_ + sum_ * trace_ + earlier_b_) : Vector(b_ + earlier_b_);
}

Matrix Equations::a() const {
  sparse_.add_to(stored());
  Matrix a = stored();
  if (!grouped_.empty()) grouped_.add_to(a, sparse_);
  if (earlier_a_.size() > 0) a += earlier_a_;
  for (size_t block = 0; block < dense_.size(); ++block) add_waiting(a, block);
  if (symmetric_) mirror_lower_triangle(a);
  const double tail = -discount_ * scale_;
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
  end_symmetry();
  sparse_.add_to(stored());
  stored() += other.a();
  b_ += other.b();
  scales_.merge(other.scales_);
}

Matrix Equations::weights(Matrix b, const std::vector<double>& levels,
                          InterruptCheck& interrupts) const {
  Matrix full = a();
  const Vector row_sums = full.rowwise().sum();
  const auto solver = system(std::move(full));
  Vector solution;
  for (int64_t k = 0; k < b.cols(); ++k, interrupts.tick()) {
    solver->solve(b.col(k) - levels[k] * row_sums, solution, interrupts);
    b.col(k) = solution.array() + levels[k];
  }
  return b;
}

std::unique_ptr<System> Equations::system(const Correction* correction) const {
  Matrix full = a();
  if (correction) add_outer_products(full, correction->left, correction->right);
  return system(std::move(full));
}

std::unique_ptr<System> Equations::system(Matrix full) const {
  std::vector<int64_t> seen;
  for (int64_t at = 0; at < shape_.size(); ++at) {
    if (scales_.seen(at)) seen.push_back(at);
  }
  // Removes, in place, the rows and columns of the weights that no transition has touched.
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

Equations Equations::without_rows(bool in_episode) const {
  const Matrix sums = a();
  Equations copy = *this;
  copy.stored() = sums;
  copy.b_ = b();
  copy.earlier_a_.resize(0, 0);
  copy.earlier_b_.setZero();
  copy.symmetric_ = false;
  copy.sum_ = 0;
  for (DenseProducts& waiting : copy.dense_) waiting.clear();
  copy.grouped_.clear();
  copy.last_ = copy.next_ = {};
  // With no trace to continue, the next transition can be added as if it began an episode.
  if (lam_ == 0 || !in_episode) copy.discount_ = 0;
  if (copy.discount_ == 0) copy.trace_.setZero();
  return copy;
}

void Equations::serialize(Archive& archive) {
  sparse_.add_to(stored());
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
  archive.scalar("equations.scale", scale_);
  archive.scalar("equations.sum", sum_);
  archive.count("equations.unfolded_rows", unfolded_rows_);
  archive.flag("equations.symmetric", symmetric_);
  archive.scalar("equations.discount", discount_);
  scales_.serialize(archive);

  // With many actions, most pairs of them have no queued products, so only the others are saved.
  // Sparse features have one queue for all the actions.
  std::vector<int64_t> blocks(grouped_.empty() ? 0 : 1);
  for (size_t block = 0; block < dense_.size(); ++block) {
    if (!dense_[block].empty()) blocks.push_back(block);
  }
  archive.growing("equations.waiting", blocks);
  if (archive.loading()) grouped_.clear();
  for (const int64_t block : blocks) {
    Archive::check(block == 0 || (block > 0 && block < std::ssize(dense_)), "equations.waiting");
    archive.within(message("equations.waiting.", block, "."), [&] {
      shape_.dense ? dense_[block].serialize(archive) : grouped_.serialize(archive, shape_.size());
    });
  }
}

}  // namespace fastvfa
