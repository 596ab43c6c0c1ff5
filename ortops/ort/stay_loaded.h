#pragma once

namespace ortops::ort {

// ONNX Runtime unloads a library with the options that named it, but sessions outlive their options
// and point into our operator tables. After this call, the library stays until the process ends.
void stay_loaded();

}  // namespace ortops::ort
