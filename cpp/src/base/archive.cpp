#include "fastvfa/base/archive.hpp"

namespace fastvfa {

template <class T>
[[gnu::noinline]] T* Archive::add(std::string_view name, size_t size) {
  return arrays_[prefix_ + std::string(name)].emplace<Copy<T>>(size).data();
}

template <class T>
[[gnu::noinline]] Archive::View<T> Archive::find(std::string_view name) const {
  const auto entry = saved_.find(prefix_ + std::string(name));
  require(entry != saved_.end(), "the saved state lacks '", name, "'");
  const auto* values = std::get_if<View<T>>(&entry->second);
  check(values != nullptr, name);
  if constexpr (std::is_floating_point_v<T>) {
    const auto finite = std::ranges::count_if(*values, [](T value) { return value - value == 0; });
    check(finite == std::ssize(*values), name);
  }
  return *values;
}

[[gnu::noinline]] bool Archive::holds_any(std::string_view prefix) const {
  const std::string start = prefix_ + std::string(prefix);
  const auto first = saved_.lower_bound(start);
  return first != saved_.end() && first->first.starts_with(start);
}

int64_t Archive::exchange_bounded(std::string_view name, int64_t value, int64_t low, int64_t high) {
  scalar(name, value);
  check(value >= low && value <= high, name);
  return value;
}

template double* Archive::add(std::string_view, size_t);
template Archive::View<double> Archive::find(std::string_view) const;
template float* Archive::add(std::string_view, size_t);
template Archive::View<float> Archive::find(std::string_view) const;
template int32_t* Archive::add(std::string_view, size_t);
template Archive::View<int32_t> Archive::find(std::string_view) const;
template int64_t* Archive::add(std::string_view, size_t);
template Archive::View<int64_t> Archive::find(std::string_view) const;
template unsigned char* Archive::add(std::string_view, size_t);
template Archive::View<unsigned char> Archive::find(std::string_view) const;

}  // namespace fastvfa
