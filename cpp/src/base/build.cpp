#include "fastvfa/base/build.hpp"

#include <Eigen/Core>

#include "fastvfa/base/errors.hpp"

namespace fastvfa {

std::string eigen_version() {
  return message(EIGEN_MAJOR_VERSION, ".", EIGEN_MINOR_VERSION, ".", EIGEN_PATCH_VERSION);
}

}  // namespace fastvfa
