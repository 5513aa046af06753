#include "base/sparse_products.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <array>

namespace fastvfa {
namespace sparse_kernels {

namespace simd = Eigen::internal;
using Packet = simd::packet_traits<float>::type;
constexpr size_t kWidth = simd::packet_traits<float>::size, kBits = Nonzeros::kWordBits;

// The compiler turns this into a few vector comparisons.
uint32_t nonzero_bits_of_32(const float* numbers) {
  static constexpr auto kBit = [] {
    std::array<uint32_t, 32> bits{};
    for (size_t i = 0; i < bits.size(); ++i) bits[i] = uint32_t{1} << i;
    return bits;
  }();
  uint32_t bits = 0;
#pragma GCC unroll 1
  for (size_t i = 0; i < kBit.size(); ++i) bits |= -uint32_t{numbers[i] != 0} & kBit[i];
  return bits;
}

// Swaps the off-diagonal halves of ever smaller squares.
void transpose_bits(std::array<uint64_t, kBits>& square) {
  uint64_t mask = ~uint64_t{0};
#pragma GCC unroll 6
  for (size_t half = kBits / 2; half > 0; half /= 2) {
    mask ^= mask << half;
    for (size_t first = 0; first < kBits; first += 2 * half) {
      for (size_t row = first; row < first + half; ++row) {
        const uint64_t differing = ((square[row] >> half) ^ square[row + half]) & mask;
        square[row] ^= differing << half;
        square[row + half] ^= differing;
      }
    }
  }
}

// Calls `visit(number of packets, first column)` for strips of columns that fit the registers.
template <size_t kPackets = 8, class Visit>
void for_each_strip(size_t columns, Visit visit, size_t column = 0) {
  for (; column + kPackets * kWidth <= columns; column += kPackets * kWidth) {
    visit(std::integral_constant<size_t, kPackets>(), column);
  }
  if constexpr (kPackets * kWidth > padded(1)) for_each_strip<kPackets / 2>(columns, visit, column);
}

// One word's rows of B stay in the cache while every row of A uses them.
template <size_t kPackets>
[[gnu::noinline]] void multiply_strip(const Product<float>& p, const Nonzeros& of_a,
                                      size_t column) {
  const size_t columns = p.columns, a_column = p.a_column;
  for (size_t word = 0; word < of_a.words(); ++word) {
    const float* b = p.b + word * kBits * columns + column;
    for (size_t row = 0; row < p.rows; ++row) {
      uint64_t left = of_a.bits(row, word);
      if (left == 0 && word > 0) continue;
      const float* a = p.a + row * p.a_row + word * kBits * a_column;
      float* c = p.c + row * columns + column;
      const float* start = word > 0 ? c : p.bias ? p.bias + column : nullptr;
      Packet sums[kPackets];
#pragma GCC unroll 8
      for (size_t j = 0; j < kPackets; ++j) {
        sums[j] = start ? simd::pload<Packet>(start + j * kWidth) : simd::pset1<Packet>(0);
      }
      for (; left != 0; left &= left - 1) {
        const size_t k = std::countr_zero(left);
        const Packet factor = simd::pset1<Packet>(a[k * a_column]);
        const float* from = b + k * columns;
#pragma GCC unroll 8
        for (size_t j = 0; j < kPackets; ++j) {
          sums[j] = simd::pmadd(factor, simd::pload<Packet>(from + j * kWidth), sums[j]);
        }
      }
#pragma GCC unroll 8
      for (size_t j = 0; j < kPackets; ++j) simd::pstore(c + j * kWidth, sums[j]);
    }
  }
}

template <size_t kPackets>
[[gnu::noinline]] void add_dots(const Nonzeros& wanted, const float* a, const float* b,
                                size_t depth, float* out) {
  for (size_t word = 0; word < wanted.words(); ++word, b += kBits * depth) {
    for (size_t row = 0; row < wanted.rows(); ++row) {
      Packet own[kPackets];
#pragma GCC unroll 8
      for (size_t j = 0; j < kPackets; ++j)
        own[j] = simd::pload<Packet>(a + row * depth + j * kWidth);
      float* to = out + row * wanted.columns() + word * kBits;
      for (uint64_t left = wanted.bits(row, word); left != 0; left &= left - 1) {
        const size_t k = std::countr_zero(left);
        const float* other = b + k * depth;
        Packet sum = simd::pmul(own[0], simd::pload<Packet>(other));
#pragma GCC unroll 8
        for (size_t j = 1; j < kPackets; ++j) {
          sum = simd::pmadd(own[j], simd::pload<Packet>(other + j * kWidth), sum);
        }
        to[k] += simd::predux(sum);
      }
    }
  }
}

}  // namespace sparse_kernels

void Nonzeros::resize(size_t rows, size_t columns) {
  rows_ = rows;
  columns_ = columns;
  bits_.resize(rows * words());
}

void Nonzeros::find(const float* matrix, size_t rows, size_t columns) {
  using sparse_kernels::nonzero_bits_of_32;
  resize(rows, columns);
  const size_t whole = columns / kWordBits, rest = columns % kWordBits;
  std::array<float, kWordBits> tail{};
  const auto bits_of = [](const float* numbers) {
    return nonzero_bits_of_32(numbers) | uint64_t{nonzero_bits_of_32(numbers + 32)} << 32;
  };
  for (size_t row = 0; row < rows; ++row, matrix += columns) {
    for (size_t word = 0; word < whole; ++word) {
      bits_[word * rows + row] = bits_of(matrix + word * kWordBits);
    }
    if (rest == 0) continue;
    std::copy_n(matrix + whole * kWordBits, rest, tail.begin());
    bits_[whole * rows + row] = bits_of(tail.data());
  }
}

void Nonzeros::assign_transpose(const Nonzeros& other) {
  resize(other.columns_, other.rows_);
  for (size_t word = 0; word < words(); ++word) {
    for (size_t first = 0; first < rows_; first += kWordBits) {
      std::array<uint64_t, kWordBits> square{};
      std::copy_n(&other.bits_[first / kWordBits * columns_ + word * kWordBits],
                  std::min(kWordBits, columns_ - word * kWordBits), square.begin());
      sparse_kernels::transpose_bits(square);
      std::copy_n(square.begin(), std::min(kWordBits, rows_ - first), &bits_[word * rows_ + first]);
    }
  }
}

double Nonzeros::density() const {
  size_t count = 0;
  for (const uint64_t word : bits_) count += std::popcount(word);
  return static_cast<double>(count) / static_cast<double>(rows_ * columns_);
}

void multiply(const Product<float>& p, const Nonzeros& of_a) {
  sparse_kernels::for_each_strip(p.columns, [&](auto packets, size_t column) {
    sparse_kernels::multiply_strip<packets()>(p, of_a, column);
  });
  if (p.rectify) rectify(p.c, p.rows * p.columns);
}

void multiply_where(const Nonzeros& wanted, const float* a, const float* b, size_t depth,
                    float* out) {
  std::fill_n(out, wanted.rows() * wanted.columns(), 0.0f);
  sparse_kernels::for_each_strip(depth, [&](auto packets, size_t column) {
    sparse_kernels::add_dots<packets()>(wanted, a + column, b + column, depth, out);
  });
}

}  // namespace fastvfa
