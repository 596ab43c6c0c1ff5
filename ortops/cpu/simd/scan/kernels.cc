// Running maxima and minima, down columns and along rows.
#include "cpu/simd/scan/kernels.h"
#include "cpu/simd/base/access.h"
#include "geometry/scan.h"

namespace ortops::cpu {
using namespace ORTOPS_ISA;
namespace {

// Columns are scanned in strips, a whole row of the strip at a time, with their state in L1.
constexpr int64_t kStripLines = 1024;

// Calls body(offset in the strip, lanes) for each vector of a row, in the direction in which the
// rows follow each other, so that the prefetcher sees one stream.
template <class T, class Body>
ORTOPS_INLINE void for_each_vector(int64_t lines, bool descending, const Body& body) {
  const auto rest = int(lines % kLanes<T>);
  const int64_t whole = lines - rest;
  if (descending) {
    if (rest > 0) body(whole, rest);
    for (int64_t line = whole; line > 0; line -= kLanes<T>) body(line - kLanes<T>, kLanes<T>);
  } else {
    for (int64_t line = 0; line < whole; line += kLanes<T>) body(line, kLanes<T>);
    if (rest > 0) body(whole, rest);
  }
}

// Calls body(element, step, offset in the strip, lanes) over a strip, with or against the scan.
template <class T, class Body>
ORTOPS_INLINE void sweep(const Columns& strip, bool descending, const Body& body) {
  for (int64_t visited = 0; visited < strip.length; ++visited) {
    const int64_t step = descending ? strip.length - 1 - visited : visited;
    for_each_vector<T>(strip.lines, descending, [&](int64_t line, int lanes) ORTOPS_LAMBDA {
      body(step * strip.stride + line, step, line, lanes);
    });
  }
}

template <class Body>
ORTOPS_INLINE void for_each_strip(const Columns& columns, const Body& body) {
  for (int64_t first = 0; first < columns.lines; first += kStripLines) {
    Columns strip = columns;
    strip.lines = lesser(kStripLines, columns.lines - first);
    body(strip, first);
  }
}

template <class T>
ORTOPS_INLINE void fill_strip(T* state, int64_t lines, T value) {
  for (int64_t line = 0; line < lines; line += kLanes<T>) store(state + line, Vec<T>(value));
}

template <bool kMinimum, bool kIndices, class S, class T = Compute<S>>
void scan_strip(const Columns strip, const S* x, S* y, int64_t* indices) {
  alignas(64) T best[kStripLines];
  alignas(64) Index<T> where[kStripLines];
  fill_strip(best, strip.lines, scan_seed<T>(kMinimum));
  if constexpr (kIndices) fill_strip(where, strip.lines, Index<T>(0));
  // The hardware follows one stream, but not a strip's jumps from row to row.
  const int64_t row_bytes = (strip.reverse ? -strip.stride : strip.stride) * int64_t{sizeof(S)};
  const int64_t next_row = strip.stride > strip.lines ? row_bytes : 0;
  sweep<T>(strip, strip.reverse,
           [&](int64_t at, int64_t step, int64_t line, int lanes) ORTOPS_LAMBDA {
             const Vec<T> value = load_first(x + at, lanes);
             prefetch(x + at, next_row);
             prefetch(y + at, next_row);
             const auto takes = takes_over<kMinimum>(value, load(best + line));
             const Vec<T> result = xsimd::select(takes, value, load(best + line));
             store(best + line, result);
             store_first(y + at, result, lanes);
             if constexpr (kIndices) {
               const auto index =
                   select_index<T>(takes, Vec<Index<T>>(Index<T>(step)), load(where + line));
               store(where + line, index);
               store_indices(indices + at, index, lanes);
             }
           });
}

// One line, one element at a time.
template <bool kMinimum, class S, class Out>
void scan_line(const Columns& line, const S* x, Out* y, int64_t* indices) {
  auto best = scan_seed<Compute<S>>(kMinimum);
  int64_t where = 0;
  for (int64_t visited = 0; visited < line.length; ++visited) {
    const int64_t step = line.reverse ? line.length - 1 - visited : visited;
    const Compute<S> value = load_one(x + step * line.stride);
    if (takes_over<kMinimum>(value, best)) {
      best = value;
      where = step;
    }
    y[step * line.stride] = narrow<Out>(best);
    if (indices != nullptr) indices[step * line.stride] = where;
  }
}

// The vector kernels keep indices in lanes as wide as the values.
template <class T>
ORTOPS_INLINE bool indices_overflow(const Columns& columns, const int64_t* indices) {
  return kIsFloat<T> && indices != nullptr && columns.length > INT32_MAX - kMaxLanes;
}

template <class S, class T = Compute<S>>
void scan_columns(const Columns& columns, const S* x, S* y, int64_t* indices) {
  specialise(columns.minimum, [&](auto minimum) {
    constexpr bool kMinimum = decltype(minimum)::value;
    if (indices_overflow<T>(columns, indices)) {
      for (int64_t l = 0; l < columns.lines; ++l) {
        scan_line<kMinimum>(columns, x + l, y + l, indices + l);
      }
      return;
    }
    for_each_strip(columns, [&](const Columns& strip, int64_t first) {
      indices != nullptr ? scan_strip<kMinimum, true>(strip, x + first, y + first, indices + first)
                         : scan_strip<kMinimum, false>(strip, x + first, y + first, nullptr);
    });
  });
}

// Gives each lane the one that is kDistance earlier in the scan, or the earliest.
template <size_t kDistance, bool kReverse>
struct Earlier {
  static constexpr size_t get(size_t lane, size_t size) {
    if (kReverse) return lane + kDistance < size ? lane + kDistance : size - 1;
    return lane > kDistance ? lane - kDistance : 0;
  }
};

// Gives the later half of each block of 2 * kHalf lanes the last lane of its earlier half. Most
// such moves stay within a quarter or half of the vector, which is faster than crossing it.
template <size_t kHalf, bool kReverse>
struct EndOfEarlierHalf {
  static constexpr size_t get(size_t lane, size_t /*size*/) {
    const size_t middle = lane / (2 * kHalf) * 2 * kHalf + kHalf;
    if (kReverse) return lane < middle ? middle : lane;
    return lane < middle ? lane : middle - 1;
  }
};

template <bool kReverse>
struct Latest {
  static constexpr size_t get(size_t /*lane*/, size_t size) { return kReverse ? 0 : size - 1; }
};

template <class Pattern, class T>
ORTOPS_INLINE Vec<T> rearranged(Vec<T> value) {
  return xsimd::swizzle(value,
                        xsimd::make_batch_constant<xsimd::as_unsigned_integer_t<T>, Pattern>());
}

// Scans the lanes of one vector, doubling the distance at each step.
template <bool kReverse, size_t kDistance = 1, class T, class Combine>
ORTOPS_INLINE Vec<T> scan_lanes(Vec<T> value, const Combine& combine) {
  if constexpr (kDistance < Vec<T>::size) {
    const Vec<T> earlier = rearranged<EndOfEarlierHalf<kDistance, kReverse>>(value);
    return scan_lanes<kReverse, kDistance * 2>(combine(earlier, value), combine);
  } else {
    return value;
  }
}

template <bool kMinimum, bool kReverse, bool kIndices, class S, class Out, class T = Compute<S>>
ORTOPS_INLINE void scan_row(int64_t length, const S* x, Out* y, int64_t* indices) {
  using Indices = Vec<Index<T>>;
  const auto better = [](Vec<T> earlier, Vec<T> later) ORTOPS_LAMBDA {
    return kMinimum ? lesser(later, earlier) : greater(later, earlier);
  };
  const auto later = [](Indices a, Indices b) ORTOPS_LAMBDA { return xsimd::max(a, b); };
  const Vec<T> seed(scan_seed<T>(kMinimum));
  Vec<T> best = seed;
  Indices where(0);
  xsimd::batch_bool<T> met_nan(false);
  for_each_vector<T>(length, kReverse, [&](int64_t at, int lanes) ORTOPS_LAMBDA {
    Vec<T> value = load_first(x + at, lanes);
    if (lanes < kLanes<T>) value = xsimd::select(first_lanes<T>(lanes), value, seed);
    met_nan = met_nan || xsimd::isnan(value);
    if constexpr (kIndices) {
      // Few vectors of a row move its extreme, and finding where costs more than a wrong guess.
      if (xsimd::none(kMinimum ? value <= best : value >= best)) {
        store_first(y + at, best, lanes);
        return store_indices(indices + at, where, lanes);
      }
    }
    const Vec<T> own = scan_lanes<kReverse>(value, better);
    const Vec<T> result = better(best, own);
    best = better(best, rearranged<Latest<kReverse>>(own));
    store_first(y + at, result, lanes);
    if constexpr (kIndices) {
      const Indices steps = lane_numbers<Index<T>>() + Index<T>(at);
      const Indices own_where =
          scan_lanes<false>(select_index<T>(value == result, steps, Indices(0)), later);
      store_indices(indices + at, later(where, own_where), lanes);
      where = later(where, rearranged<Latest<false>>(own_where));
    }
  });
  // Carrying NaN forward would double the work above, so the rare row that has one is redone.
  if (xsimd::any(met_nan)) {
    scan_line<kMinimum>({length, 1, 1, kReverse, kMinimum}, x, y, indices);
  }
}

template <bool kMinimum, bool kReverse, bool kIndices, class S>
void scan_each_row(const Columns rows, const S* x, S* y, int64_t* indices) {
  for (int64_t visited = 0; visited < rows.lines; ++visited) {
    const int64_t at = (kReverse ? rows.lines - 1 - visited : visited) * rows.length;
    scan_row<kMinimum, kReverse, kIndices>(rows.length, x + at, y + at,
                                           kIndices ? indices + at : nullptr);
  }
}

template <class S>
void scan_rows(const Columns& rows, const S* x, S* y, int64_t* indices) {
  if (indices_overflow<Compute<S>>(rows, indices)) {
    for (int64_t at = 0; at < rows.lines * rows.length; at += rows.length) {
      scan_columns({rows.length, 1, 1, rows.reverse, rows.minimum}, x + at, y + at, indices + at);
    }
    return;
  }
  specialise(rows.minimum, [&](auto minimum) {
    if (indices != nullptr) return scan_each_row<minimum, false, true>(rows, x, y, indices);
    if (rows.reverse) return scan_each_row<minimum, true, false>(rows, x, y, indices);
    return scan_each_row<minimum, false, false>(rows, x, y, indices);
  });
}

// Of a running maximum. The first sweep marks in `dx` each element that takes over. The second,
// against the scan, hands it the gradients gathered since the mark after it.
template <class S, class T = Compute<S>>
void scan_columns_backward(const Columns& columns, const S* x, const S* dy, T* dx) {
  for_each_strip(columns, [&](const Columns strip, int64_t first) {
    alignas(64) T state[kStripLines];
    const Vec<T> zero(0);
    fill_strip(state, strip.lines, scan_seed<T>(false));
    sweep<T>(strip, strip.reverse, [&](int64_t at, int64_t, int64_t line, int lanes) ORTOPS_LAMBDA {
      const Vec<T> value = load_first(x + first + at, lanes);
      prefetch(dy + first + at);
      const auto takes = takes_over<false>(value, load(state + line));
      store(state + line, xsimd::select(takes, value, load(state + line)));
      store_first(dx + first + at, xsimd::select(takes, Vec<T>(1), zero), lanes);
    });
    fill_strip(state, strip.lines, T(0));
    sweep<T>(strip, !strip.reverse,
             [&](int64_t at, int64_t, int64_t line, int lanes) ORTOPS_LAMBDA {
               const auto marked = load_first(dx + first + at, lanes) != zero;
               const Vec<T> gathered = load(state + line) + load_first(dy + first + at, lanes);
               store(state + line, xsimd::select(marked, zero, gathered));
               store_first(dx + first + at, xsimd::select(marked, gathered, zero), lanes);
             });
  });
}

// The lanes that have fewer than `count` before them in the scan.
template <bool kReverse, class T>
ORTOPS_INLINE xsimd::batch_bool<T> opening_lanes(int count) {
  return kReverse ? !first_lanes<T>(kLanes<T> - count) : first_lanes<T>(count);
}

// Sums runs of lanes. A lane whose `joined` is all ones goes on from the one before it, which for
// the first lane is `carried`. That is added last, so that vectors hardly wait for each other.
template <bool kReverse, int kDistance = 1, class T>
ORTOPS_INLINE Vec<T> sum_runs(Vec<T> values, Vec<T> joined, Vec<T> carried) {
  if constexpr (kDistance < kLanes<T>) {
    using Back = Earlier<kDistance, kReverse>;
    const Vec<T> sums = values + (rearranged<Back>(values) & joined);
    return sum_runs<kReverse, kDistance * 2>(
        xsimd::select(opening_lanes<kReverse, T>(kDistance), values, sums),
        joined & rearranged<Back>(joined), carried);
  } else {
    return values + (carried & joined);
  }
}

// The same two sweeps along a row. The first leaves the running maximum in `dx`.
template <bool kReverse, class S, class T = Compute<S>>
ORTOPS_INLINE void scan_row_backward(int64_t length, const S* x, const S* dy, T* dx) {
  for (int64_t at = 0; at < lesser<int64_t>(length, 1024); at += kMaxLanes) prefetch(dy + at);
  scan_row<false, kReverse, false>(length, x, dx, nullptr);
  const Vec<T> zero(0);
  Vec<T> carried = zero;
  Vec<T> passed = zero;  // The sum of the latest vectors with no mark, which are most.
  for_each_vector<T>(length, !kReverse, [&](int64_t at, int lanes) ORTOPS_LAMBDA {
    const auto marked = takes_over<false>(load_first(x + at, lanes), load_first(dx + at, lanes));
    if (xsimd::none(marked)) {
      passed += load_first(dy + at, lanes);
      return store_first(dx + at, zero, lanes);
    }
    carried += xsimd::reduce_add(passed);
    passed = zero;
    const Vec<T> passes_on = xsimd::select(marked, zero, ~zero);
    const Vec<T> joined = xsimd::select(opening_lanes<!kReverse, T>(1), ~zero,
                                        rearranged<Earlier<1, !kReverse>>(passes_on));
    const Vec<T> gathered = sum_runs<!kReverse>(load_first(dy + at, lanes), joined, carried);
    carried = rearranged<Latest<!kReverse>>(gathered & passes_on);
    store_first(dx + at, xsimd::select(marked, gathered, zero), lanes);
  });
}

template <class S>
void scan_rows_backward(const Columns& rows, const S* x, const S* dy, Compute<S>* dx) {
  specialise(rows.reverse, [&, length = rows.length](auto reverse) {
    for (int64_t visited = 0; visited < rows.lines; ++visited) {
      const int64_t at = (reverse ? rows.lines - 1 - visited : visited) * length;
      scan_row_backward<reverse>(length, x + at, dy + at, dx + at);
    }
  });
}

}  // namespace

template <class S>
template <Isa>
ScanKernels<S> ScanKernels<S>::compiled_for() {
  return {cpu::scan_columns<S>, cpu::scan_rows<S>, cpu::scan_columns_backward<S>,
          cpu::scan_rows_backward<S>};
}

ORTOPS_COMPILE_FOR_EACH_TYPE(ScanKernels);

}  // namespace ortops::cpu
