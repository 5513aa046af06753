#include "fastvfa/features/encoder.hpp"

#include <algorithm>
#include <optional>

#include "fastvfa/base/parallel.hpp"

namespace fastvfa {
namespace {

// A block should fit the L1 cache. It may be larger to reach the minimum number of rows, up to the
// second limit.
constexpr size_t kBlockEntries = 2048, kMostBlockEntries = 1 << 22;

// A thread takes a piece of this many blocks at a time, and is started only for several pieces.
constexpr size_t kBlocksInPiece = 16, kPiecesForThread = 4;

}  // namespace

size_t RowEncoder::block_rows(size_t least) const {
  const size_t entries = std::max({map_.traits().capacity, rows_.mean_width(), size_t{4}});
  // A column-major table needs longer blocks, to read several whole cache lines from each column.
  if (rows_.values.strides && std::abs(rows_.values.strides->row) == 1) {
    least = std::max<size_t>(least, 64);
  }
  return std::max(
      {kBlockEntries / entries, std::min(least, kMostBlockEntries / entries), size_t{1}});
}

template <class Use>
auto RowEncoder::with_block(RowRange range, Use use) {
  try {
    return use(rows_.block(range.first, range.count, converted_));
  } catch (const std::invalid_argument&) {
    InterruptCheck interrupts;
    for_each_row(rows_, range, interrupts,
                 [&](size_t, const Observation& obs) { map_.check(obs); });
    throw;
  }
}

[[gnu::noinline]] FeatureRows RowEncoder::encode(RowRange range) {
  return with_block(range, [&](const Rows& block) { return map_.encode_rows(block, room_); });
}

void RowEncoder::check(RowRange range, InterruptCheck& interrupts) {
  const size_t step = block_rows();
  for (size_t first = range.first; first < range.end(); first += step, interrupts.tick()) {
    with_block({first, std::min(step, range.end() - first)},
               [&](const Rows& block) { map_.check_rows(block); });
  }
}

void for_each_block(const Features& map, const Observations& rows, RowRange range,
                    const Blocking& blocking, InterruptCheck& interrupts,
                    const std::function<void(size_t, const FeatureRows&)>& visit) {
  const size_t step = RowEncoder(map, rows).block_rows(blocking.least_rows);
  const size_t piece_rows = step * (blocking.threaded ? kBlocksInPiece : 1);
  const size_t pieces = (range.count + piece_rows - 1) / piece_rows;
  const size_t workers =
      blocking.threaded ? std::clamp<size_t>(pieces / kPiecesForThread, 1, thread_count()) : 1;
  std::vector<std::optional<RowEncoder>> encoders(workers);
  for_each_piece(pieces, static_cast<int>(workers), interrupts, [&](int worker, size_t piece) {
    RowEncoder& encoder =
        encoders[worker] ? *encoders[worker] : encoders[worker].emplace(map, rows);
    const size_t start = range.first + piece * piece_rows;
    const size_t end = std::min(start + piece_rows, range.end());
    for (size_t first = start; first < end; first += step) {
      visit(first, encoder.encode({first, std::min(step, end - first)}));
    }
  });
}

void dense_rows(const Features& map, const Observations& rows, double* out,
                InterruptCheck& interrupts) {
  const size_t width = map.n_features();
  const auto write = [&](size_t first, const FeatureRows& block) {
    if (block.layout == Layout::dense) {
      std::copy_n(block.values, block.entries(), out + first * width);
      return;
    }
    for (size_t at = 0; at < block.count; ++at) block.row(at).add_to(out + (first + at) * width);
  };
  for_each_block(map, rows, {0, rows.rows}, {.threaded = true}, interrupts, write);
}

void index_rows(const Features& map, const Observations& rows, int32_t* out,
                InterruptCheck& interrupts) {
  const auto write = [&](size_t first, const FeatureRows& block) {
    std::copy_n(block.indices, block.entries(), out + first * block.width);
  };
  for_each_block(map, rows, {0, rows.rows}, {.threaded = true}, interrupts, write);
}

}  // namespace fastvfa
