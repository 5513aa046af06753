#include "least_squares/block_jacobi.hpp"

namespace fastvfa {

DiagonalBlocks::DiagonalBlocks(std::vector<int32_t> numbers, int64_t size)
    : numbers_(std::move(numbers)), size_(size), first_entry_(size / kSide + 1, -1) {
  require_memory(16.0 * kSide * static_cast<double>(size), "the iterative solver",
                 "use fewer features");
  sums_.resize(size * kSide);
}

void DiagonalBlocks::add(const Sample& s) {
  entries_.clear();
  s.x.for_each([&](int64_t at, double value) {
    const int32_t number = numbers_[at];
    if (number < 0) return;
    const auto entry = static_cast<int32_t>(entries_.size());
    entries_.push_back({number, std::exchange(first_entry_[number / kSide], entry), s.rho * value});
  });
  const auto add_right = [&](const Terms& right, double scale) {
    right.for_each([&](int64_t at, double value) {
      const int64_t number = numbers_[at];
      if (number < 0) return;
      double* column = &sums_[number * kSide];
      for (int32_t i = first_entry_[number / kSide]; i >= 0; i = entries_[i].next) {
        column[entries_[i].row % kSide] += scale * value * entries_[i].value;
      }
    });
  };
  add_right(s.x, 1);
  if (s.discount != 0) add_right(s.next, -s.discount);
  for (const Entry& entry : entries_) first_entry_[entry.row / kSide] = -1;
}

Matrix DiagonalBlocks::block(int64_t first) const {
  const int64_t side = std::min<int64_t>(kSide, size_ - first);
  Matrix block(side, side);
  for (int64_t j = 0; j < side; ++j) std::copy_n(&sums_[(first + j) * kSide], side, &block(0, j));
  return block;
}

BlockJacobi::BlockJacobi(const DiagonalBlocks& a, const Vector& scales, InterruptCheck& interrupts)
    : inverses_(a.size() * kSide) {
  // A block is singular if its features repeat each other and there is no ridge.
  constexpr double kShift = 1e-6;
  for (int64_t first = 0; first < a.size(); first += kSide, interrupts.tick()) {
    Matrix block = a.block(first);
    const int64_t side = block.rows();
    for (int64_t j = 0; j < side; ++j) {
      for (int64_t i = 0; i < side; ++i) block(i, j) *= scales[first + i] * scales[first + j];
      block(j, j) += kShift;
    }
    const Factorization factors(std::move(block), Vector::Ones(side));
    const bool singular = factors.singular();
    const Matrix inverse = singular ? Matrix() : factors.inverse();
    for (int64_t j = 0; j < side; ++j) {
      for (int64_t i = 0; i < side; ++i) {
        inverses_[(first + j) * kSide + i] = static_cast<float>(singular ? i == j : inverse(i, j));
      }
    }
  }
}

// The sums are doubles, because IDR slows down unless its preconditioner is linear to full
// precision.
void BlockJacobi::apply(const Vector& x, Vector& result) const {
  namespace simd = Eigen::internal;
  using Packet = simd::packet_traits<double>::type;
  constexpr int kWidth = simd::packet_traits<double>::size, kPackets = kSide / kWidth;
  for (int64_t first = 0; first < x.size(); first += kSide) {
    const int64_t side = std::min<int64_t>(kSide, x.size() - first);
    Packet sums[kPackets];
    for (Packet& sum : sums) sum = simd::pset1<Packet>(0);
    for (int64_t j = first; j < first + side; ++j) {
      const Packet factor = simd::pset1<Packet>(x[j]);
      const float* column = &inverses_[j * kSide];
      for (int i = 0; i < kPackets; ++i) {
        double wide[kWidth];
        for (int lane = 0; lane < kWidth; ++lane) wide[lane] = column[i * kWidth + lane];
        sums[i] = simd::pmadd(factor, simd::ploadu<Packet>(wide), sums[i]);
      }
    }
    double out[kSide];
    for (int i = 0; i < kPackets; ++i) simd::pstoreu(out + i * kWidth, sums[i]);
    std::copy_n(out, side, &result[first]);
  }
}

}  // namespace fastvfa
