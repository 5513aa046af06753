// Encoding a batch of observations a block at a time, so that the features stay in the cache.
#pragma once

#include <functional>

#include "fastvfa/features/features.hpp"

namespace fastvfa {

// `encode` and `check` throw std::invalid_argument with the number of the first invalid row.
class RowEncoder {
 public:
  RowEncoder(const Features& map, const Observations& rows) : map_(map), rows_(rows) {}

  // How many rows to encode at a time. It is at least `least`, unless the rows are very wide.
  size_t block_rows(size_t least = 4) const;

  // The result is valid until the next call.
  FeatureRows encode(RowRange range);
  // Throws where `encode` would, for a range of any length.
  void check(RowRange range, InterruptCheck& interrupts);

 private:
  template <class Use>
  auto with_block(RowRange range, Use use);

  const Features& map_;
  const Observations& rows_;
  ObservationBuffer converted_;
  FeatureBuffer room_;
};

struct Blocking {
  size_t least_rows = 4;
  bool threaded = false;  // blocks may be visited concurrently, in any order
};

// Encodes the range, and calls `visit(number of the first row, features)` for each block. The
// blocks are the same for any number of threads.
void for_each_block(const Features& map, const Observations& rows, RowRange range,
                    const Blocking& blocking, InterruptCheck& interrupts,
                    const std::function<void(size_t, const FeatureRows&)>& visit);

// Writes the features as a rows × n_features matrix. Unless the map's layout is dense, `out` must
// start as zeros.
void dense_rows(const Features& map, const Observations& rows, double* out,
                InterruptCheck& interrupts);

// Writes the active indices of binary features, `capacity_for(obs)` of them for each row.
void index_rows(const Features& map, const Observations& rows, int32_t* out,
                InterruptCheck& interrupts);

}  // namespace fastvfa
