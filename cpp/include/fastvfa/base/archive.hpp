// The state of an object as named arrays. One `serialize` function both writes and reads it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "fastvfa/base/errors.hpp"
#include "fastvfa/base/interrupt_check.hpp"
#include "fastvfa/base/memory.hpp"
#include "fastvfa/base/random.hpp"

namespace fastvfa {

// Which of its stored transitions an object saves.
enum class Keep {
  everything,
  experience,  // all but those that came from a log
  nothing,
};

// What a loaded learner can no longer do, because its file left out transitions.
enum class Lost {
  nothing,
  log,       // it cannot carry on with the log, but can learn from new experience
  learning,  // every solution needs all the transitions, so it can only start again
};

// Every call that reads throws std::invalid_argument if the array is missing, has the wrong type or
// length, or holds a number that is not finite.
//
// Hundreds of lines call these functions, so they are kept out of line to shorten the build. Those
// for single numbers are marked cold, which has their callers compiled for size.
class Archive {
 public:
  template <class T>
  using Copy = Table<T>;
  template <class T>
  using View = std::span<const T>;
  template <template <class> class Array>
  using Named = std::map<std::string, std::variant<Array<double>, Array<float>, Array<int32_t>,
                                                   Array<int64_t>, Array<unsigned char>>>;

  // Makes an archive to save into. A rule may have to finish its deferred learning before it can
  // leave transitions out, and `interrupts` can stop that work.
  explicit Archive(Keep keep = Keep::everything, InterruptCheck interrupts = InterruptCheck())
      : keep_(keep), interrupts_(std::move(interrupts)) {}

  // Makes an archive to load from. The viewed arrays must outlive it.
  explicit Archive(Named<View> saved) : saved_(std::move(saved)), loading_(true) {}

  bool loading() const { return loading_; }
  Named<Copy>& arrays() { return arrays_; }
  InterruptCheck& interrupts() { return interrupts_; }

  // Whether to omit stored transitions, given whether any came from a log. False while loading.
  bool leaves_out(bool from_log) const {
    return keep_ == Keep::nothing || (keep_ == Keep::experience && from_log);
  }

  // Records what omitting transitions will cost the loaded learner.
  void report(Lost lost) { lost_ = std::max(lost_, lost); }
  Lost lost() const { return lost_; }

  // Writes or reads an array whose length is fixed by the object's settings.
  template <class T>
  [[gnu::noinline]] void fixed(std::string_view name, std::span<T> values) {
    scattered(name, values.size(), [first = values.data()](size_t at) -> T& { return first[at]; });
  }

  // The same for entries that are not contiguous. `entry(position)` returns a reference to each.
  template <class Entry>
  void scattered(std::string_view name, size_t size, Entry entry) {
    using T = std::remove_reference_t<decltype(entry(size))>;
    if (!loading_) {
      Stored<T>* __restrict out = add<Stored<T>>(name, size);
      for (size_t at = 0; at < size; ++at) out[at] = static_cast<Stored<T>>(entry(at));
      return;
    }
    const auto saved = find<Stored<T>>(name);
    check(saved.size() == size, name);
    for (size_t at = 0; at < size; ++at) entry(at) = static_cast<T>(saved[at]);
  }

  // Writes or reads a vector, which is resized to its saved length.
  template <class T>
  [[gnu::noinline]] void growing(std::string_view name, std::vector<T>& values) {
    if (loading_) values.resize(find<Stored<T>>(name).size());
    fixed(name, std::span(values));
  }

  template <class T>
  [[gnu::noinline, gnu::cold]] void scalar(std::string_view name, T& value) {
    fixed(name, std::span(&value, 1));
  }

  // Writes or reads an integer or enum, and throws unless it lies in [low, high].
  template <class T>
  void bounded(std::string_view name, T& value, int64_t low, int64_t high) {
    value = static_cast<T>(exchange_bounded(name, static_cast<int64_t>(value), low, high));
  }

  template <class T>
  void count(std::string_view name, T& value) {
    bounded(name, value, 0, int64_t{1} << 62);
  }

  void flag(std::string_view name, bool& value) { bounded(name, value, 0, 1); }

  // Writes or reads an array of structs whose fields are all doubles.
  template <class Record>
  void records(std::string_view name, std::span<Record> values) {
    std::vector<double> numbers(values.size_bytes() / sizeof(double));
    std::memcpy(numbers.data(), values.data(), values.size_bytes());
    fixed(name, std::span(numbers));
    std::memcpy(static_cast<void*>(values.data()), numbers.data(), values.size_bytes());
  }

  void generator(std::string_view name, Random& random) {
    fixed(name, std::span<uint64_t>(random.words()));
  }

  // Calls `serialize` with `prefix` in front of every name, so that two parts of the same type can
  // be saved without a clash.
  template <class Serialize>
  void within(std::string_view prefix, Serialize serialize) {
    const size_t length = prefix_.size();
    prefix_ += prefix;
    serialize();
    prefix_.resize(length);
  }

  // The same for a part that few objects use. It is saved only if `is_used`, and loaded only if it
  // was saved, so the caller must first clear it if it is loading.
  template <class Serialize>
  void optional(std::string_view prefix, bool is_used, Serialize serialize) {
    if (loading_ ? holds_any(prefix) : is_used) within(prefix, serialize);
  }

  // Like `fixed`, for the first `size` bytes of a block that may be too large to copy.
  void block(const std::string& name, const SharedBlock& bytes, size_t size) {
    if (!transfer_ || !transfer_(prefix_ + name, bytes, size)) {
      fixed(name, std::span(bytes.get(), size));
    }
  }

  // `transfer` is offered each `block`. It returns true if it has saved or loaded that itself.
  using Transfer = std::function<bool(const std::string&, const SharedBlock&, size_t)>;
  void set_transfer(Transfer transfer) { transfer_ = std::move(transfer); }

  // Throws, naming the array, if a loaded value is not `consistent` with the rest.
  static void check(bool consistent, std::string_view name) {
    require(consistent, "the saved '", name, "' does not fit the object's settings");
  }

 private:
  template <class T>
  using Plain = std::conditional_t<std::is_same_v<T, std::byte>, unsigned char, T>;

  template <class T>
  using Stored = std::conditional_t<std::is_floating_point_v<T> || std::is_same_v<T, std::byte>,
                                    Plain<T>, std::conditional_t<sizeof(T) == 8, int64_t, int32_t>>;

  // These two are compiled only for the types that are stored.
  template <class T>
  T* add(std::string_view name, size_t size);
  template <class T>
  View<T> find(std::string_view name) const;

  bool holds_any(std::string_view prefix) const;

  [[gnu::cold]] int64_t exchange_bounded(std::string_view name, int64_t value, int64_t low,
                                         int64_t high);

  Named<Copy> arrays_;
  Named<View> saved_;
  std::string prefix_;
  bool loading_ = false;
  Keep keep_ = Keep::everything;
  Lost lost_ = Lost::nothing;
  InterruptCheck interrupts_;
  Transfer transfer_;
};

}  // namespace fastvfa
