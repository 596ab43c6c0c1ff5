#include "cpu/cpu_backend.h"
#include "cpu/parallel.h"
#include "cpu/simd/scan/kernels.h"

namespace ortops::cpu {
namespace {

// Calls body(columns, offset) for strips of columns that cover the tensor.
template <class Body>
void for_each_strip(const Scan& scan, Context& context, const Body& body) {
  // Planes are split only when there are too few of them for the threads.
  const int64_t wanted = ceil_div(int64_t{context.threads()} * 2, scan.outer);
  const int64_t width = round_up(ceil_div(scan.inner, wanted), int64_t(costs().strip_columns));
  const int64_t strips = ceil_div(scan.inner, width);
  const int64_t count = scan.outer * strips;
  const double cycles =
      costs().scanned_value_cycles * double(scan.length * lesser(width, scan.inner));
  for_each_index(context, count, cycles, [&](int64_t visited) {
    // Taking the planes in the direction of the scan makes memory one stream.
    const int64_t task = scan.reverse ? count - 1 - visited : visited;
    const int64_t first = task % strips * width;
    body(Columns{scan.length, scan.inner, lesser(width, scan.inner - first), scan.reverse,
                 scan.minimum},
         task / strips * scan.length * scan.inner + first);
  });
}

// Calls body(lines, offset) for parts of rows, or of columns, that cover the tensor.
template <class Body>
void for_each_part(const Scan& scan, Context& context, const Body& body) {
  if (scan.inner > 1) return for_each_strip(scan, context, body);
  for_each_range(context, scan.outer, costs().scanned_value_cycles * double(scan.length),
                 [&](int64_t begin, int64_t end) {
                   body(Columns{scan.length, 1, end - begin, scan.reverse, scan.minimum},
                        begin * scan.length);
                 });
}

}  // namespace

void CpuBackend::scan(const Scan& scan, const Tensor& x, const Tensor& y, const Tensor& indices,
                      Context& context) const {
  if (x.size() == 0) return;
  with_float_type(x.dtype, [&](auto element) {
    using S = decltype(element);
    const auto kernel =
        scan.inner == 1 ? kernels<ScanKernels<S>>().rows : kernels<ScanKernels<S>>().columns;
    for_each_part(scan, context, [&](const Columns& lines, int64_t offset) {
      kernel(lines, x.as<S>() + offset, y.as<S>() + offset,
             indices.present() ? indices.as<int64_t>() + offset : nullptr);
    });
  });
}

void CpuBackend::scan_backward(const Scan& scan, const Tensor& x, const Tensor& dy,
                               const Tensor& dx, Context& context) const {
  if (dx.size() == 0) return;
  with_float_type(x.dtype, [&](auto element) {
    using S = decltype(element);
    const auto kernel = scan.inner == 1 ? kernels<ScanKernels<S>>().rows_backward
                                        : kernels<ScanKernels<S>>().columns_backward;
    for_each_part(scan, context, [&](const Columns& lines, int64_t offset) {
      kernel(lines, x.as<S>() + offset, dy.as<S>() + offset, dx.as<Compute<S>>() + offset);
    });
  });
}

}  // namespace ortops::cpu
