#include "observations.hpp"

#include <pybind11/stl.h>

#include <algorithm>

namespace fastvfa::bindings {
namespace {

using Kind = InputSpec::Kind;
using NumPy = py::detail::npy_api;

[[gnu::always_inline]] inline std::optional<Numbers::Type> type_of(const py::array& array) {
  switch (array.dtype().normalized_num()) {
    case py::dtype::num_of<double>():
      return Numbers::Type::float64;
    case py::dtype::num_of<float>():
      return Numbers::Type::float32;
    case py::dtype::num_of<int32_t>():
      return Numbers::Type::int32;
    case py::dtype::num_of<int64_t>():
      return Numbers::Type::int64;
    case py::dtype::num_of<uint8_t>():
    case py::dtype::num_of<bool>():
      return Numbers::Type::uint8;
    default:
      return {};
  }
}

// The array's memory, if it is contiguous and the core can read it as it lies.
[[gnu::always_inline]] inline std::optional<Numbers> in_place(const py::array& array) {
  const auto type = is_plain(array) ? type_of(array) : std::nullopt;
  return type ? std::optional(Numbers{array.data(), *type}) : std::nullopt;
}

// The same for a matrix with any strides, such as a data frame or a slice of columns.
std::optional<Numbers> strided(const py::array& array) {
  const auto type = type_of(array);
  if (!type || is_plain(array) || !is_native(array) || array.ndim() != 2) return {};
  const py::ssize_t size = array.itemsize();
  if (array.strides(0) % size != 0 || array.strides(1) % size != 0) return {};
  return Numbers{array.data(), *type, {{array.strides(0) / size, array.strides(1) / size}}};
}

bool is_plain_array(py::handle value) { return Py_TYPE(value.ptr()) == NumPy::get().PyArray_Type_; }

// Makes the batch own the array, converting it to `Wide` if the core cannot read it in place.
template <class Wide>
Numbers keep(py::array array, Batch& batch) {
  if (!in_place(array)) array = array.attr("astype")(py::dtype::of<Wide>(), "order"_a = "C");
  batch.owners.push_back(array);
  return *in_place(array);
}

// A dict, or a tuple with arrays in it: NumPy would not read a list of these as rows.
bool is_nested(py::handle value) {
  return PyDict_Check(value.ptr()) ||
         (PyTuple_Check(value.ptr()) && !std::all_of(value.begin(), value.end(), is_real_scalar));
}

// The first item of a list or a tuple, or null.
py::object first_row(py::handle value) {
  if (!is_sequence(value) || PySequence_Fast_GET_SIZE(value.ptr()) == 0) return {};
  return py::reinterpret_borrow<py::object>(PySequence_Fast_GET_ITEM(value.ptr(), 0));
}

// Whether a dict or a tuple is meant as one observation, and not as a batch of them.
bool is_one_nested(py::handle value, const InputSpec& input, const ObsLayout* layout) {
  if (PyDict_Check(value.ptr()) || as_dict(value, layout)) return true;
  const py::object row = first_row(value);
  if (!PyTuple_Check(value.ptr()) || !row || input.shape.size() != 1) return false;
  if (!layout && !is_nested(value)) return false;
  std::vector<double> first;
  return !try_flatten(row, nullptr, input.size(), first) || first.size() != input.size();
}

Batch read_one_nested(py::handle value, const InputSpec& input, const ObsLayout* layout,
                      const char* name) {
  std::vector<double> numbers;
  flatten(value, layout, name, -1, numbers);
  if (numbers.size() != input.size() || input.shape.size() > 1) {
    const LayoutPtr own = layout_of(value, name);
    refuse(name, " has ", numbers.size(), " numbers",
           own ? message(", as ", std::string(py::repr(own->to_python()))) : "",
           "; expected shape ", shape_text(input.shape), ", or a list for a batch");
  }
  Batch batch{.rows = {.rows = 1, .width = numbers.size()}, .single = true, .owners = {}};
  batch.rows.values = keep<double>(to_array(std::move(numbers)), batch);
  return batch;
}

Batch read_arrays(py::handle value, const InputSpec& input, const ObsLayout* layout,
                  const char* name, bool always_rows) {
  const bool sized = input.kind == Kind::array;
  if (sized && !always_rows && is_one_nested(value, input, layout)) {
    return read_one_nested(value, input, layout, name);
  }
  const py::array array = sized && input.shape.size() <= 1 ? read_rows(value, name, layout)
                                                           : read_real_array(value, name);
  const auto shape = shape_of(array);

  Batch batch;
  batch.single =
      !always_rows &&
      (shape.empty() || (sized ? std::ranges::equal(shape, input.shape) : shape.size() == 1));
  const auto row = batch.single || shape.empty() ? shape : shape.subspan(1);
  batch.rows.rows = batch.single || shape.empty() ? 1 : shape[0];
  batch.rows.width = std::accumulate(row.begin(), row.end(), size_t{1}, std::multiplies<>());
  if (sized && !std::ranges::equal(row, input.shape)) {
    // An observation of one number may have shape () or (1,), where that is not ambiguous.
    const bool lone = input.size() == 1 && batch.rows.width == 1 && row.size() <= 1 &&
                      (batch.single || always_rows || input.shape.empty());
    // A rollout in one environment has an axis of length 1 after its steps.
    const bool one_env = always_rows && !row.empty() && row[0] == 1 &&
                         std::ranges::equal(row.subspan(1), input.shape);
    require(lone || one_env, name, " has shape ", shape_text(shape), "; expected ",
            always_rows ? "" : shape_text(input.shape) + " for one observation or ",
            shape_text(input.shape, "n"), " for a batch",
            always_rows && row.size() == input.shape.size() + 1
                ? ". A rollout of shape (T, envs) needs terminated or truncated in that shape"
                : "");
  }
  const std::optional<Numbers> scattered = batch.single ? std::nullopt : strided(array);
  if (scattered) batch.owners.push_back(array);
  batch.rows.values = scattered ? *scattered : keep<double>(array, batch);
  return batch;
}

py::array read_indices(py::handle value, const char* name) {
  const py::array array = read_real_array(value, name);
  const char kind = array.dtype().kind();
  if (array.size() > 0 && kind != 'i' && kind != 'u') {
    refuse_type(value, name, "integer indices, (indices, values) or a SciPy sparse matrix");
  }
  return kind == 'i' ? array : read_integers(array, name);
}

Batch read_scipy(py::handle value, const InputSpec& input, const char* name) {
  const py::object matrix = value.attr("tocsr")();
  const Array<int64_t> shape(matrix.attr("shape"));
  Batch batch;
  batch.single = shape.size() == 1;
  batch.rows.rows = batch.single ? 1 : shape.at(0);
  require(shape.at(shape.size() - 1) == input.shape[0], name, " has ", shape.at(shape.size() - 1),
          " columns; expected ", input.shape[0]);
  const py::array indices = read_indices(matrix.attr("indices"), name);
  const py::array values = read_real_array(matrix.attr("data"), name);
  const auto& offsets = batch.rows.offsets = to_vector(read_integers(matrix.attr("indptr"), name));
  require(offsets.size() == batch.rows.rows + 1 && offsets[0] >= 0 &&
              std::ranges::is_sorted(offsets) &&
              offsets.back() <= std::min(indices.size(), values.size()),
          name, " is a damaged sparse matrix: its indptr does not fit its data");
  batch.rows.indices = keep<int64_t>(indices, batch);
  batch.rows.values = keep<double>(values, batch);
  return batch;
}

Batch read_sparse(py::handle value, const InputSpec& input, const char* name, bool always_rows) {
  if (py::hasattr(value, "tocsr")) return read_scipy(value, input, name);
  const bool pair = PyTuple_Check(value.ptr()) && py::len(value) == 2 &&
                    !is_real_scalar(PyTuple_GET_ITEM(value.ptr(), 0));
  const py::array indices = read_indices(pair ? PyTuple_GET_ITEM(value.ptr(), 0) : value, name);
  const bool one_env = always_rows && indices.ndim() == 3 && indices.shape(1) == 1;
  require(indices.ndim() <= 2 || one_env, name, " has shape ", shape_text(shape_of(indices)),
          "; expected (k,) indices for one observation or (n, k) for a batch");
  Batch batch;
  batch.single = indices.ndim() == 0 || (indices.ndim() == 1 && !always_rows);
  batch.rows.rows = batch.single ? 1 : indices.shape(0);
  batch.rows.width = batch.single          ? indices.size()
                     : indices.ndim() >= 2 ? indices.shape(indices.ndim() - 1)
                                           : 1;
  batch.rows.indices = keep<int64_t>(indices, batch);
  if (pair) {
    const py::array values = read_real_array(PyTuple_GET_ITEM(value.ptr(), 1), name);
    require(std::ranges::equal(shape_of(indices), shape_of(values)), name, " has indices of shape ",
            shape_text(shape_of(indices)), " but values of shape ", shape_text(shape_of(values)));
    batch.rows.values = keep<double>(values, batch);
  }
  return batch;
}

}  // namespace

std::optional<Numbers> numbers_in_place(py::handle value) {
  return is_plain_array(value) ? in_place(py::reinterpret_borrow<py::array>(value)) : std::nullopt;
}

LayoutPtr layout_of_rows(py::handle value, const char* name) {
  const py::object first = first_row(value);
  return first ? layout_of(first, message("row 0: ", name).c_str()) : nullptr;
}

py::array read_rows(py::handle value, const char* name, const ObsLayout* layout) {
  const py::object dicts = as_dicts(value, layout);
  if (dicts) value = dicts;
  const py::object first = first_row(value);
  if (!first || !(is_nested(first) || as_dict(first, layout))) return read_real_array(value, name);
  const LayoutPtr own = layout ? nullptr : layout_of_rows(value, name);
  std::vector<double> numbers;
  size_t rows = 0, width = 0;
  for (const py::handle row : value) {
    flatten(row, layout ? layout : own.get(), name, rows, numbers);
    if (rows++ == 0) width = numbers.size();
    require(numbers.size() == rows * width, "row ", rows - 1, " of ", name,
            " must hold as many numbers as row 0");
  }
  return to_array(std::move(numbers)).reshape({rows, width});
}

Batch read_batch(py::handle value, const InputSpec& input, const char* name, bool always_rows,
                 const ObsLayout* layout) {
  return input.kind == Kind::sparse ? read_sparse(value, input, name, always_rows)
                                    : read_arrays(value, input, layout, name, always_rows);
}

std::optional<RolloutBatch> as_rollout(py::handle value, const InputSpec& input, const char* name) {
  const bool is_sparse = input.kind == Kind::sparse;
  // A list is looked into only as far as its first number, since converting it may be slow or fail.
  size_t depth = 0;
  py::object inner = py::reinterpret_borrow<py::object>(value);
  for (; depth < 64 && PyList_Check(inner.ptr()) && first_row(inner); ++depth)
    inner = first_row(inner);
  const py::object ndim = py::getattr(inner, "ndim", py::none());
  if (PyLong_Check(ndim.ptr())) depth += ndim.cast<size_t>();
  if (input.kind == Kind::any || depth != 2 + input.shape.size()) return {};
  if (py::hasattr(value, "columns")) return {};  // a data frame's columns are never environments

  py::array array = read_real_array(value, name);
  std::vector shape(array.shape(), array.shape() + array.ndim());
  if (shape.size() != depth) return {};
  // A column of scalar observations is a plain batch.
  if (input.shape.empty() && shape[1] == 1) return {};
  if (!is_sparse && !std::ranges::equal(std::span(shape).subspan(2), input.shape)) return {};
  const py::ssize_t steps = shape[0], envs = shape[1];
  shape.erase(shape.begin());
  shape[0] *= steps;
  return RolloutBatch{steps, envs, array.attr("reshape")(shape)};
}

std::optional<Observation> ObservationReader::read_quickly(py::handle value) {
  if (is_plain_array(value)) {
    const auto array = py::reinterpret_borrow<py::array>(value);
    const std::optional<Numbers> numbers = in_place(array);
    if (!numbers) return {};
    if (input_.kind == Kind::array && std::ranges::equal(shape_of(array), input_.shape)) {
      buffer_.values.resize(size_);
      numbers->copy(0, size_, buffer_.values.data());
      return Observation{.values = buffer_.values};
    }
    if (input_.kind == Kind::sparse && array.ndim() == 1 && array.dtype().kind() == 'i') {
      buffer_.indices.resize(array.shape(0));
      numbers->copy(0, array.shape(0), buffer_.indices.data());
      return Observation{.indices = buffer_.indices};
    }
    return {};
  }
  if (input_.kind != Kind::array || input_.shape.size() > 1) return {};
  // A list is one observation only if it is flat: its nesting stands for axes.
  if (is_sequence(value) && input_.shape.empty()) return {};
  if (PyList_Check(value.ptr()) && !std::all_of(value.begin(), value.end(), is_real_scalar)) {
    return {};
  }
  buffer_.values.clear();
  if (PyDict_Check(value.ptr()) || is_sequence(value)) {
    if (!try_flatten(value, layout_.get(), size_, buffer_.values)) return {};
  } else if (is_real_scalar(value)) {
    buffer_.values.push_back(read_number(value, "obs"));
  }
  if (buffer_.values.size() != size_) {
    return {};
  }
  return Observation{.values = buffer_.values};
}

Batch ObservationReader::read_any(py::handle value, const char* name, bool always_rows) {
  const auto obs = always_rows || input_.kind == Kind::sparse ? std::nullopt : read_quickly(value);
  if (!obs) return read_slowly(value, name, always_rows);
  return {.rows = {.rows = 1, .width = size_, .values = {obs->values.data()}},
          .single = true,
          .owners = {}};
}

Observation ObservationReader::read(py::handle value, const char* name) {
  if (const auto obs = read_quickly(value)) return *obs;
  const Batch batch = read_slowly(value, name);
  // Accept a batch of one where a single observation can look like that: a row of a sparse matrix,
  // or a scalar state in an array of length 1.
  require(batch.single ||
              (batch.rows.rows == 1 && (!batch.rows.offsets.empty() || input_.shape.empty())),
          name, " is a batch of ", batch.rows.rows, "; expected one observation",
          input_.kind == Kind::array ? " of shape " + shape_text(input_.shape) : "");
  ObservationBuffer converted;
  const Observation obs = batch.rows.row(0, converted);
  buffer_.values.assign(obs.values.begin(), obs.values.end());
  buffer_.indices.assign(obs.indices.begin(), obs.indices.end());
  return {buffer_.values, buffer_.indices};
}

}  // namespace fastvfa::bindings
