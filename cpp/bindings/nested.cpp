#include "nested.hpp"

#include <algorithm>

#include "observations.hpp"

namespace fastvfa::bindings {
namespace {

using Part = ObsLayout::Kind;

constexpr int kDeepest = 32;
constexpr size_t kWidestRecord = 1 << 24;

py::object owned(PyObject* borrowed) { return py::reinterpret_borrow<py::object>(borrowed); }

// A subclass of str, such as an enum, stands for the text that it equals.
py::object label_of(py::handle key) {
  PyObject* text =
      PyUnicode_Check(key.ptr()) ? PyUnicode_FromObject(key.ptr()) : PyObject_Str(key.ptr());
  if (!text) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(text);
}

std::string shown(py::handle value) { return py::repr(value); }

py::list sorted_keys(py::handle dict) {
  const py::list keys(owned(dict.ptr()));
  if (PyList_Sort(keys.ptr()) != 0) throw py::error_already_set();
  return keys;
}

// Returns the dict's entry for this part, or null.
py::object entry_for(py::handle dict, const ObsLayout& part) {
  if (const py::object key = part.key; PyObject* found = PyDict_GetItem(dict.ptr(), key.ptr())) {
    return PyDict_CheckExact(dict.ptr()) ? owned(found) : py::object(dict[key]);
  }
  for (const py::handle key : py::list(owned(dict.ptr()))) {
    if (!label_of(key).equal(part.label)) continue;
    part.key = owned(key.ptr());
    return dict[key];
  }
  return {};
}

std::string key_mismatch(py::handle dict, const ObsLayout& layout) {
  py::list given, expected;
  for (const py::handle key : py::list(owned(dict.ptr()))) given.append(label_of(key));
  for (const ObsLayout& part : layout.parts) expected.append(part.label);
  const auto only_in = [](const py::list& some, const py::list& others) {
    std::string keys;
    for (const py::handle key : some) {
      if (!others.contains(key)) keys += (keys.empty() ? "" : ", ") + shown(key);
    }
    return keys;
  };
  const std::string extra = only_in(given, expected), missing = only_in(expected, given);
  return message(extra.empty() ? "" : " has the unknown key " + extra,
                 extra.empty() || missing.empty() ? "" : " and",
                 missing.empty() ? "" : " lacks the key " + missing, "; expected the keys ",
                 shown(expected));
}

// Walks an observation. A first attempt only succeeds or fails, and a second one with `kExplains`
// keeps track of the path and throws, so that the usual case builds no text.
template <bool kExplains>
class Flattener {
 public:
  Flattener(std::vector<double>& out, size_t most, std::string name = {})
      : out_(out), most_(most), path_(std::move(name)) {}

  // Any part may also come already flat, so a layout's keys and places apply only where they can.
  bool add(py::handle value, const ObsLayout* layout, int depth) {
    const size_t first = out_.size();
    if (!add_unsized(value, layout, depth)) return false;
    const size_t count = out_.size() - first;
    return !layout || count == layout->size || fail([&] {
      return message(" has ", count, count == 1 ? " number" : " numbers", "; expected ",
                     layout->size);
    });
  }

 private:
  bool add_unsized(py::handle value, const ObsLayout* layout, int depth) {
    if (depth > kDeepest) return fail([] { return " is nested too deeply"; });
    if (PyDict_Check(value.ptr())) {
      return layout && layout->kind == Part::dict ? add_by_key(value, *layout, depth)
                                                  : add_sorted(value, depth);
    }
    if (is_sequence(value)) return add_items(value, layout, depth);
    if (!is_real_scalar(value)) return add_array(value);
    out_.push_back(read_number(value, name()));
    return has_room(0);
  }

  bool add_by_key(py::handle dict, const ObsLayout& layout, int depth) {
    const auto mismatch = [&] { return key_mismatch(dict, layout); };
    if (PyDict_GET_SIZE(dict.ptr()) != std::ssize(layout.parts)) return fail(mismatch);
    for (const ObsLayout& part : layout.parts) {
      const py::object entry = entry_for(dict, part);
      if (!entry) return fail(mismatch);
      if (!add_part(entry, &part, depth, [&] { return shown(part.key); })) return false;
    }
    return true;
  }

  bool add_sorted(py::handle dict, int depth) {
    for (const py::handle key : sorted_keys(dict)) {
      if (!add_part(py::object(dict[key]), nullptr, depth, [&] { return shown(key); }))
        return false;
    }
    return true;
  }

  bool add_items(py::handle items, const ObsLayout* layout, int depth) {
    // The length is read afresh for each item, since converting one may run code that changes it.
    const auto length = [&] { return PySequence_Fast_GET_SIZE(items.ptr()); };
    const py::ssize_t places =
        layout && layout->kind == Part::tuple && length() == std::ssize(layout->parts) ? length()
                                                                                       : 0;
    for (py::ssize_t at = 0; at < length(); ++at) {
      const ObsLayout* part = at < places ? &layout->parts[at] : nullptr;
      const py::object item = owned(PySequence_Fast_GET_ITEM(items.ptr(), at));
      if (!add_part(item, part, depth, [&] { return at; })) return false;
    }
    return true;
  }

  bool add_array(py::handle value) {
    py::object array = owned(value.ptr());
    std::optional<Numbers> numbers = numbers_in_place(value);
    if (!numbers) {
      if (!py::hasattr(value, "__array__")) {
        if constexpr (kExplains) refuse_type(value, name(), "a number or an array of numbers");
        return false;
      }
      try {
        array = read_real_array(value, name());
      } catch (const std::exception& error) {
        if (kExplains || dynamic_cast<const py::error_already_set*>(&error)) throw;
        return false;
      }
    }
    const size_t first = out_.size(), count = py::reinterpret_borrow<py::array>(array).size();
    if (!has_room(count)) return false;
    if (!numbers) {
      const Array<double> converted(array);
      out_.insert(out_.end(), converted.data(), converted.data() + converted.size());
      return true;
    }
    out_.resize(first + count);
    numbers->copy(0, count, out_.data() + first);
    return true;
  }

  template <class Subscript>
  bool add_part(py::handle value, const ObsLayout* layout, int depth, Subscript subscript) {
    if constexpr (!kExplains) return add(value, layout, depth + 1);
    const size_t length = path_.size();
    path_ += message("[", subscript(), "]");
    add(value, layout, depth + 1);
    path_.resize(length);
    return true;
  }

  bool has_room(size_t count) {
    return out_.size() + count <= most_ || fail([] { return " has too many numbers"; });
  }

  template <class Problem>
  bool fail(Problem problem) const {
    if constexpr (kExplains) refuse(path_, problem());
    return false;
  }

  const char* name() const { return kExplains ? path_.c_str() : "obs"; }

  std::vector<double>& out_;
  size_t most_;
  std::string path_;
};

void add_to(ObsLayout& whole, ObsLayout part, py::handle key = {}) {
  if (key) part.key = part.label = label_of(key);
  whole.size += part.size;
  require(whole.size <= kWidestRecord, "a nested observation may hold up to ", kWidestRecord,
          " numbers");
  whole.parts.push_back(std::move(part));
}

ObsLayout parsed(py::handle written, int depth) {
  require(depth <= kDeepest, "obs_layout is nested too deeply");
  ObsLayout layout;
  if (PyDict_Check(written.ptr())) {
    layout.kind = Part::dict;
    for (const py::handle key : py::list(owned(written.ptr()))) {
      add_to(layout, parsed(py::object(written[key]), depth + 1), key);
    }
  } else if (is_sequence(written)) {
    layout.kind = Part::tuple;
    for (const py::handle part : py::tuple(owned(written.ptr()))) {
      add_to(layout, parsed(part, depth + 1));
    }
  } else {
    const int64_t size = read_integer(written, "each count in obs_layout");
    require_between(size, 0, kWidestRecord, "each count in obs_layout");
    layout.size = size;
  }
  return layout;
}

// A tuple with no dict in it counts as plain numbers, since a list or an array may stand for it.
ObsLayout inferred(py::handle value, const char* name, int depth) {
  require(depth <= kDeepest, name, " is nested too deeply");
  ObsLayout layout;
  if (PyDict_Check(value.ptr())) {
    layout.kind = Part::dict;
    for (const py::handle key : sorted_keys(value)) {
      add_to(layout, inferred(py::object(value[key]), name, depth + 1), key);
    }
  } else if (is_sequence(value) && !std::all_of(value.begin(), value.end(), is_real_scalar)) {
    for (const py::handle item : py::tuple(owned(value.ptr()))) {
      add_to(layout, inferred(item, name, depth + 1));
    }
    const auto is_plain_part = [](const ObsLayout& part) { return part.kind == Part::numbers; };
    if (std::ranges::all_of(layout.parts, is_plain_part)) return {.size = layout.size};
    layout.kind = Part::tuple;
  } else {
    std::vector<double> numbers;
    flatten(value, nullptr, name, -1, numbers);
    layout.size = numbers.size();
  }
  return layout;
}

bool has_keys_within(py::handle value, int levels) {
  if (PyDict_Check(value.ptr())) return true;
  if (!PyTuple_Check(value.ptr()) || levels == 0) return false;
  for (py::ssize_t at = 0; at < PyTuple_GET_SIZE(value.ptr()); ++at) {
    if (has_keys_within(PyTuple_GET_ITEM(value.ptr(), at), levels - 1)) return true;
  }
  return false;
}

}  // namespace

py::object ObsLayout::to_python() const {
  if (kind == Kind::numbers) return py::int_(size);
  py::dict by_key;
  py::list by_place;
  for (const ObsLayout& part : parts) {
    if (kind == Kind::dict) by_key[part.label] = part.to_python();
    if (kind == Kind::tuple) by_place.append(part.to_python());
  }
  return kind == Kind::dict ? py::object(by_key) : py::object(by_place);
}

std::string ObsLayout::path_to(size_t dimension) const {
  for (size_t at = 0; at < parts.size(); dimension -= parts[at++].size) {
    if (dimension >= parts[at].size) continue;
    const std::string subscript = kind == Kind::dict ? shown(parts[at].label) : message(at);
    return "[" + subscript + "]" + parts[at].path_to(dimension);
  }
  return "";
}

LayoutPtr read_layout(py::handle written) {
  if (written.is_none()) return nullptr;
  if (!PyDict_Check(written.ptr()) && !is_sequence(written)) {
    refuse_type(written, "obs_layout", "a dict, a list or None");
  }
  return std::make_shared<ObsLayout>(parsed(written, 0));
}

bool has_keys(py::handle obs) { return has_keys_within(obs, kDeepest); }

LayoutPtr layout_of(py::handle obs, const char* name) {
  if (!has_keys(obs)) return nullptr;
  std::vector<double> numbers;
  flatten(obs, nullptr, name, -1, numbers);  // An error from here names the part at fault.
  return std::make_shared<ObsLayout>(inferred(obs, name, 0));
}

bool try_flatten(py::handle obs, const ObsLayout* layout, size_t most, std::vector<double>& out) {
  return Flattener<false>(out, most).add(obs, layout, 0);
}

void flatten(py::handle obs, const ObsLayout* layout, const char* name, int64_t row,
             std::vector<double>& out) {
  const size_t first = out.size(), most = first + kWidestRecord;
  if (try_flatten(obs, layout, most, out)) return;
  out.resize(first);
  Flattener<true>(out, most, row < 0 ? name : message("row ", row, ": ", name)).add(obs, layout, 0);
}

}  // namespace fastvfa::bindings
