#include "transitions.hpp"

#include <algorithm>

namespace fastvfa::bindings {
namespace {

// Says how to make an agent take these logged actions, some of which are outside its range.
std::string remedy_for(std::span<const int64_t> logged, const ActionRange& actions) {
  std::vector<int64_t> used(logged.begin(), logged.end());
  std::ranges::sort(used);
  used.erase(std::unique(used.begin(), used.end()), used.end());
  const double span = static_cast<double>(used.back()) - static_cast<double>(used.front()) + 1;
  const auto count = static_cast<double>(used.size());
  const std::string found =
      message(". The data has ", used.size(), used.size() == 1 ? " action" : " actions", ", from ",
              used.front(), " to ", used.back());
  if (span <= actions.count) {
    return message(found, "; make the agent with action_start=", used.front());
  }
  const std::string size = count > actions.count ? message("n_actions=", used.size()) : "";
  if (span == count) {
    return message(
        found, "; make the agent with ", size,
        used.front() == actions.first ? "" : message(" and action_start=", used.front()));
  }
  return message(found,
                 " with gaps, which action_start cannot close; renumber them from 0, with "
                 "action_names= in Transitions.from_table or numpy.unique(return_inverse=True)",
                 size.empty() ? "" : ", and make the agent with " + size);
}

}  // namespace

TransitionsReader::TransitionsReader(py::handle data, const InputSpec& input,
                                     const ActionRange* actions, int n_outputs) {
  for (const auto& [name, rows] : {std::pair{"obs", &view_.obs}, {"next_obs", &view_.next_obs}}) {
    Batch batch = read_batch(py::object(data.attr(name)), input, name, true);
    *rows = std::move(batch.rows);
    rows->bound = data.attr("_bound").cast<double>();
    owners_.insert(owners_.end(), batch.owners.begin(), batch.owners.end());
  }
  if (py::array(data.attr("reward")).ndim() > 1) {
    require(n_outputs > 0,
            "data has a vector of rewards in each row, which needs a TD, TrueOnlineTD or LSTD with "
            "n_outputs");
    view_.reward_width = n_outputs;
  }
  view_.reward = column<double>(data, "reward", view_.reward_width);
  view_.terminated = reinterpret_cast<const uint8_t*>(column<bool>(data, "terminated"));
  view_.truncated = reinterpret_cast<const uint8_t*>(column<bool>(data, "truncated"));
  require(
      view_.next_obs.rows == view_.rows() && view_.reward && view_.terminated && view_.truncated,
      "data lacks a column, or its columns differ in length");
  view_.rho = column<double>(data, "rho");
  view_.discount = column<double>(data, "discount");
  if (!actions) return;

  view_.action = action_column(data, "action", *actions);
  require(view_.action != nullptr, "data has no action column, which an agent needs");
  view_.next_action = action_column(data, "next_action", *actions);
  view_.next_mask = reinterpret_cast<Mask>(checked<bool>(
      actions->entry_mask(data.attr("next_mask"), "next_mask"), "next_mask", actions->count));
  view_.action_width = actions->width;
}

template <class T>
const T* TransitionsReader::column(py::handle data, const char* name, py::ssize_t width) {
  return checked<T>(data.attr(name), name, width);
}

template <class T>
const T* TransitionsReader::checked(const py::object& value, const char* name, py::ssize_t width) {
  if (value.is_none()) return nullptr;
  const Array<T> array(value);
  const auto rows = static_cast<py::ssize_t>(view_.rows());
  require_shape(array, width ? std::vector{rows, width} : std::vector{rows}, name);
  owners_.push_back(array);
  return array.data();
}

const int32_t* TransitionsReader::action_column(py::handle data, const char* name,
                                                const ActionRange& actions) {
  const py::object logged = data.attr(name);
  if (logged.is_none()) return nullptr;
  if (actions.grid) {
    return checked<int32_t>(actions.grid.attr("logged_entries")(data, name), name, actions.width);
  }
  require(py::array(logged).ndim() == 1, name,
          " holds a vector in each row; make the agent with action_space= in place of n_actions");
  const int64_t* given = column<int64_t>(data, name);
  // No action follows a termination, so `next_action` is not checked there.
  const bool is_next = view_.action != nullptr;
  py::array_t<int32_t> indices(view_.rows());
  int32_t* out = indices.mutable_data();
  const uint8_t* terminated = view_.terminated;
  const size_t rows = view_.rows();
  const ActionRange range{actions.first, actions.count};  // a copy, which `out` cannot alias
  const auto is_unused = [&](size_t row) { return is_next && terminated[row]; };
  size_t row = 0;
  for (; row < rows; ++row) {
    if (!is_unused(row) && !range.holds(given[row])) break;
    out[row] = is_unused(row) ? kNoAction : static_cast<int32_t>(given[row] - range.first);
  }
  if (row < rows) {
    const std::string remedy = is_next ? "" : remedy_for({given, rows}, actions);
    with_context([&] { return message("row ", row); },
                 [&] { actions.index(given[row], name, remedy.c_str()); });
  }
  owners_.push_back(indices);
  return out;
}

}  // namespace fastvfa::bindings
