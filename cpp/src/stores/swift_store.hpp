// SwiftTD's weights. A weight is "live" while it has a trace. Every live weight changes at each
// step, so they are packed together in blocks for SIMD.
#pragma once

#include <Eigen/Core>
#include <vector>

#include "fastvfa/base/archive.hpp"
#include "fastvfa/base/memory.hpp"

namespace fastvfa {

// A live weight's fields, named as in the paper. z, p and z̄ are stored divided by a shared scale.
struct SwiftFields {
  enum Field { kWeight, kAlpha, kH, kOldH, kZ, kP, kBarZ, kNegligible, kFields };
};

class SwiftStore : public SwiftFields {
 public:
  static constexpr int kLanes = 8;

  struct alignas(64) Block {
    double fields[kFields][kLanes];

    auto operator[](Field field) {
      return Eigen::Array<double, kLanes, 1>::MapAligned(fields[field]);
    }
  };

  class Entry {
   public:
    explicit Entry(double* first) : first_(first) {}
    double& operator[](int field) const { return first_[field * kLanes]; }

   private:
    double* first_;
  };

  explicit SwiftStore(size_t n_weights) {
    require_memory(static_cast<double>(n_weights) * sizeof(Cell), "the weights",
                   "use fewer features, or hash them with size=");
    cells_.resize(n_weights);
    add_block();  // `weight` takes the address of the first entry
  }

  int size() const { return static_cast<int>(places_.size()); }
  std::span<Block> blocks() { return {blocks_.data(), (places_.size() + kLanes - 1) / kLanes}; }
  Entry entry(int slot) const {
    return Entry(const_cast<double*>(blocks_[unsigned(slot) / kLanes].fields[0]) +
                 unsigned(slot) % kLanes);
  }

  int32_t place(int slot) const { return places_[slot]; }

  // The weight's slot, or −1 if it is not live.
  int live_slot(size_t place) const { return cells_[place].slot; }

  void prefetch(size_t place) const { fastvfa::prefetch(&cells_[place]); }

  double weight(size_t place) const {
    const Cell& cell = cells_[place];
    // Whether it is live cannot be predicted, so the address is chosen without a branch.
    const double* sources[] = {&entry(std::max(cell.slot, 0))[kWeight], &cell.weight};
    return *sources[cell.slot < 0];
  }

  void add_to_weight(size_t place, double amount) {
    Cell& cell = cells_[place];
    (cell.slot < 0 ? cell.weight : entry(cell.slot)[kWeight]) += amount;
  }

  // The weight's step size, or zero if it has never been used.
  double alpha(size_t place) const {
    return cells_[place].slot < 0 ? cells_[place].alpha : entry(cells_[place].slot)[kAlpha];
  }

  // Returns the weight's slot among the live entries, making it live if it is not.
  int slot_of(int32_t place, double initial_alpha) {
    Cell& cell = cells_[place];
    if (cell.slot >= 0) return cell.slot;
    cell.slot = size();
    places_.push_back(place);
    if (places_.size() > blocks_.size() * kLanes) add_block();
    const Entry e = entry(cell.slot);
    e[kWeight] = cell.weight;
    e[kAlpha] = cell.alpha == 0 ? initial_alpha : cell.alpha;
    e[kH] = e[kOldH] = cell.h;
    return cell.slot;
  }

  // Writes a live entry back to its cell, and moves the last entry into its slot.
  void retire(int slot) {
    const Entry gone = entry(slot), last = entry(size() - 1);
    cells_[places_.back()].slot = slot;
    cells_[places_[slot]] = {gone[kWeight], gone[kAlpha], gone[kH], -1};
    places_[slot] = places_.back();
    places_.pop_back();
    for (int field = 0; field < kFields; ++field) {
      gone[field] = last[field];
      last[field] = kIdle[field];
    }
  }

  void retire_all() {
    while (size() > 0) retire(size() - 1);
  }

  void set_weights(std::span<const double> weights) {
    retire_all();
    for (size_t at = 0; at < cells_.size(); ++at) cells_[at].weight = weights[at];
  }

  void reset() {
    retire_all();
    std::ranges::fill(cells_, Cell{});
  }

  void serialize(Archive& archive) {
    std::vector<double> resting, live;
    for (const Cell& cell : cells_)
      resting.insert(resting.end(), {cell.weight, cell.alpha, cell.h});
    for (int i = 0; i < size() * kFields; ++i) live.push_back(entry(i / kFields)[i % kFields]);
    std::vector<int32_t> places = places_;
    archive.fixed("swift.resting", std::span(resting));
    archive.growing("swift.places", places);
    archive.growing("swift.live", live);
    if (!archive.loading()) return;

    retire_all();
    Archive::check(live.size() == places.size() * kFields, "swift.live");
    for (size_t at = 0; at < cells_.size(); ++at) {
      cells_[at] = {resting[3 * at], resting[3 * at + 1], resting[3 * at + 2], -1};
    }
    for (const double* next = live.data(); const int32_t place : places) {
      Archive::check(static_cast<size_t>(place) < cells_.size() && cells_[place].slot < 0,
                     "swift.places");
      const Entry e = entry(slot_of(place, 0));
      for (int field = 0; field < kFields; ++field) e[field] = *next++;
    }
  }

 private:
  struct Cell {
    double weight = 0, alpha = 0, h = 0;
    int32_t slot = -1;
  };

  // The fields of an unused SIMD lane. They cause no division by zero, and never look negligible.
  static constexpr double kIdle[kFields] = {0, 1, 0, 0, 0, 0, 0, -1};

  void add_block() {
    Block& block = blocks_.emplace_back();
    for (int field = 0; field < kFields; ++field) block[Field(field)].setConstant(kIdle[field]);
  }

  Table<Cell> cells_;
  Table<Block> blocks_;
  std::vector<int32_t> places_;  // the index of each live entry's weight
};

}  // namespace fastvfa
