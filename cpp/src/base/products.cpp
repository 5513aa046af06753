#include "base/products.hpp"

#include <Eigen/Core>
#include <algorithm>

namespace fastvfa {
namespace {

namespace simd = Eigen::internal;

template <class T>
constexpr size_t kWidthOf = simd::packet_traits<T>::size;

// A tile of C stays in the registers.
constexpr size_t kTileRows = 4, kTilePackets = kWidthOf<float> == 16 ? 4 : 2;

// B is processed in slices of this depth, so that a slice stays in the cache for all its tiles.
constexpr size_t kDepthBytes = 1024;

// ReLU, written so that a NaN passes through and is detected in the output.
template <class Packet>
[[gnu::always_inline]] inline Packet rectified(const Packet& x) {
  return simd::pandnot(x, simd::pcmp_lt(x, simd::pzero(x)));
}

struct DepthRange {
  size_t first, end;
};

template <size_t kRows, size_t kPackets, class T>
[[gnu::noinline]] void multiply_tile(const Product<T>& p, size_t row, size_t column,
                                     DepthRange depth) {
  using Packet = typename simd::packet_traits<T>::type;
  constexpr size_t kWidth = kWidthOf<T>;
  const Packet zero = simd::pset1<Packet>(0);
  const size_t columns = p.columns, a_row = p.a_row, a_column = p.a_column;
  const size_t corner = row * columns + column;
  Packet sums[kRows][kPackets];
  const auto each = [&](auto visit) {
#pragma GCC unroll 8
    for (size_t r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
      for (size_t j = 0; j < kPackets; ++j) visit(sums[r][j], r, j * kWidth);
    }
  };
  each([&](Packet& sum, size_t r, size_t j) {
    sum = depth.first > 0 || p.adds ? simd::pload<Packet>(p.c + corner + r * columns + j)
          : p.bias                  ? simd::pload<Packet>(p.bias + column + j)
                                    : zero;
  });
  const T* a = p.a + row * a_row + depth.first * a_column;
  const T* b = p.b + depth.first * columns + column;
  for (size_t k = depth.first; k < depth.end; ++k, a += a_column, b += columns) {
    each([&](Packet& sum, size_t r, size_t j) {
      sum = simd::pmadd(simd::pset1<Packet>(a[r * a_row]), simd::pload<Packet>(b + j), sum);
    });
  }
  if (depth.end == p.depth && p.rectify) {
    each([&](Packet& sum, size_t, size_t) { sum = rectified(sum); });
  }
  if (const T* gate = p.gate; gate && depth.end == p.depth) {
    each([&](Packet& sum, size_t r, size_t j) {
      const Packet open = simd::pcmp_lt(zero, simd::pload<Packet>(gate + corner + r * columns + j));
      sum = simd::pand(sum, open);
    });
  }
  T* c = p.c + corner;
  each([&](Packet& sum, size_t r, size_t j) { simd::pstore(c + r * columns + j, sum); });
}

template <size_t kRows, size_t kPackets, class T>
void multiply_strip(const Product<T>& p, size_t column, DepthRange depth) {
  size_t row = 0;
  // Eight accumulators barely hide the latency of a multiply-add, so use twelve if possible.
  if constexpr (kPackets == 2) {
    for (; row + 6 <= p.rows && row + 8 != p.rows; row += 6) {
      multiply_tile<6, kPackets>(p, row, column, depth);
    }
  }
  for (; row + kRows <= p.rows; row += kRows) multiply_tile<kRows, kPackets>(p, row, column, depth);
  for (; row < p.rows; ++row) multiply_tile<1, kPackets>(p, row, column, depth);
}

}  // namespace

// Each entry is summed in the same order in any tile, so a row's result does not depend on the rest
// of its batch.
template <class T>
void multiply(const Product<T>& p) {
  constexpr size_t kWidth = kWidthOf<T>, kDepthBlock = kDepthBytes / sizeof(T);
  for (size_t first = 0; first < p.depth; first += kDepthBlock) {
    const DepthRange depth{first, std::min(first + kDepthBlock, p.depth)};
    size_t column = 0;
    for (; column + kTilePackets * kWidth <= p.columns; column += kTilePackets * kWidth) {
      multiply_strip<kTileRows, kTilePackets>(p, column, depth);
    }
    for (; column < p.columns; column += kWidth) multiply_strip<8, 1>(p, column, depth);
  }
}

template void multiply(const Product<float>&);
template void multiply(const Product<double>&);

void rectify(float* values, size_t size) {
  using Packet = simd::packet_traits<float>::type;
  for (size_t at = 0; at < size; at += kWidthOf<float>) {
    simd::pstore(values + at, rectified(simd::pload<Packet>(values + at)));
  }
}

void transpose(const float* from, size_t rows, size_t columns, float* to) {
  using Packet = simd::packet_traits<float>::type;
  constexpr size_t kWidth = kWidthOf<float>;
  for (size_t row = 0; row < rows; row += kWidth) {
    for (size_t column = 0; column < columns; column += kWidth) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"  // as Eigen does for its own blocks
      simd::PacketBlock<Packet, kWidth> block;
#pragma GCC diagnostic pop
      for (size_t i = 0; i < kWidth; ++i) {
        block.packet[i] = simd::pload<Packet>(from + (row + i) * columns + column);
      }
      simd::ptranspose(block);
      for (size_t i = 0; i < kWidth; ++i) {
        simd::pstore(to + (column + i) * rows + row, block.packet[i]);
      }
    }
  }
}

}  // namespace fastvfa
