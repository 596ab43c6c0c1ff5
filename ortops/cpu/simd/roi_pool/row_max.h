// RoIPool in place, with vectors along its rows.
#pragma once

#include "cpu/simd/roi_pool/window_max.h"

namespace ortops::cpu::ORTOPS_ISA {

// Neighbouring bins whose columns fit one vector, or else one bin of any width.
template <class T>
struct BinRun {
  // Each bin's first and last column, counted from the run's.
  Vec<Index<T>> firsts;
  Vec<Index<T>> lasts;
  Interval columns;
  int32_t first_bin;
  int32_t bins;
  int32_t widest;

  ORTOPS_INLINE void fill(const WindowAxis<T>& axis, int32_t first, int32_t end) {
    using Indices = Vec<Index<T>>;
    firsts = lasts = Indices(0);
    first_bin = first;
    widest = 0;
    for (bins = 0; bins < lesser(kLanes<T>, end - first); ++bins) {
      const Interval window = axis.window(first + bins);
      if (bins == 0) columns = window;
      if (bins > 0 && window.end - columns.begin > kLanes<T>) break;
      columns.end = window.end;
      const auto own = lane_numbers<Index<T>>() == Indices(bins);
      firsts = xsimd::select(own, Indices(window.begin - columns.begin), firsts);
      lasts = xsimd::select(own, Indices(window.end - 1 - columns.begin), lasts);
      widest = greater(widest, window.size());
    }
  }
};

template <class V, class I>
ORTOPS_INLINE V lanes_at(V values, Vec<I> lanes) {
  return xsimd::swizzle(values, xsimd::bitwise_cast<std::make_unsigned_t<I>>(lanes));
}

// From the maxima of a run's columns, to those of its bins.
template <class T, bool kArgmax>
ORTOPS_INLINE RunningMax<T, kArgmax> join_columns(const RunningMax<T, kArgmax>& columns,
                                                  const BinRun<T>& run) {
  using Indices = Vec<Index<T>>;
  const auto join = [](RunningMax<T, kArgmax>& into, const RunningMax<T, kArgmax> from,
                       Indices lanes) ORTOPS_LAMBDA {
    const Vec<T> value = lanes_at(from.best, lanes);
    const auto position =
        xsimd::bitwise_cast<Index<T>>(lanes_at(xsimd::bitwise_cast<T>(from.where), lanes));
    // Of equal maxima, one in a later column may be in an earlier row.
    into.where = select_index<T>(value == into.best, xsimd::min(position, into.where), into.where);
    into.see(value, position);
  };
  RunningMax<T, kArgmax> bins = columns;
  if (run.bins == 1) {
    for (int distance = 1; distance < lesser(run.widest, kLanes<T>); distance *= 2) {
      join(bins, bins, lane_numbers<Index<T>>() ^ Index<T>(distance));
    }
    return bins;
  }
  bins.reset(false);
  const Indices lasts = xsimd::max(run.lasts, Indices(0));
  for (int32_t k = 0; k < run.widest; ++k) {
    join(bins, columns, xsimd::min(run.firsts + k, lasts));
  }
  return bins;
}

// One row of a run's bins, for kCount channels.
template <int kCount, bool kArgmax, class S, class T = Compute<S>>
ORTOPS_INLINE void max_of_run(const BinRun<T>& run, Interval rows, int64_t width,
                              const Planes<S>& planes, int64_t target, int32_t* argmaxes) {
  RunningMax<T, kArgmax> columns[kCount];
  unroll<kCount>([&](auto c) ORTOPS_LAMBDA { columns[c].reset(false); });
  const int32_t whole = (run.columns.size() - 1) / kLanes<T> * kLanes<T>;
  const int rest = run.columns.size() - whole;
  // Rows this short give the hardware no stream to follow, so those of the next channels are
  // fetched.
  const int64_t ahead =
      kCount == kStridedChannels ? kCount * planes.x.stride * int64_t{sizeof(S)} : 0;
  const auto in_rest = first_lanes<T>(rest);
  for (int64_t row = rows.begin; row < rows.end && rest > 0; ++row) {
    int64_t pixel = row * width + run.columns.begin;
    const auto see = [&](const auto& read) ORTOPS_LAMBDA {
      const auto positions =
          kArgmax ? lane_numbers<Index<T>>() + Index<T>(pixel) : Vec<Index<T>>(0);
      unroll<kCount>([&](auto c) ORTOPS_LAMBDA {
        prefetch(planes.x.data + c * planes.x.stride + pixel, ahead);
        columns[c].see(read(planes.x.data + c * planes.x.stride + pixel), positions);
      });
    };
    for (const int64_t end = pixel + whole; pixel < end; pixel += kLanes<T>) {
      see([](const S* from) ORTOPS_LAMBDA { return load(from); });
    }
    see([&](const S* from) ORTOPS_LAMBDA {
      return xsimd::select(in_rest, load_first(from, rest), Vec<T>(lowest_finite<T>()));
    });
  }
  const auto empty =
      xsimd::batch_bool_cast<T>(run.lasts < run.firsts) || xsimd::batch_bool<T>(rows.size() == 0);
  unroll<kCount>([&](auto c) ORTOPS_LAMBDA {
    const RunningMax<T, kArgmax> bins = join_columns(columns[c], run);
    const int64_t at = c * planes.y.stride + target + run.first_bin;
    store_first(planes.y.data + at, xsimd::select(empty, Vec<T>(0), bins.best), run.bins);
    if constexpr (kArgmax) {
      store_positions(argmaxes + at, select_index<T>(empty, Vec<Index<T>>(-1), bins.where),
                      run.bins);
    }
  });
}

template <class S, class T = Compute<S>>
void max_in_place(const WindowRows<T>& job, const Planes<S>& planes, int32_t* argmaxes) {
  Interval windows[kPieceBins];
  for (int32_t i = 0; i < job.rows.size(); ++i) windows[i] = job.roi.y.window(job.rows.begin + i);
  // Enough for long runs of each row of the map.
  constexpr int kRuns = 32;
  BinRun<T> runs[kRuns];
  for (int32_t j = 0; j < job.pooled_w;) {
    int count = 0;
    for (; count < kRuns && j < job.pooled_w; j += runs[count++].bins) {
      runs[count].fill(job.roi.x, j, job.pooled_w);
    }
    specialise(argmaxes != nullptr, [&](auto argmax) {
      constexpr bool kArgmax = decltype(argmax)::value;
      for_each_strided_set<T>(planes.channels, 0, [&](auto channels, int64_t first) {
        constexpr int kCount = decltype(channels)::kCount;
        const Planes<S> part = planes.part(first, kCount);
        for (int64_t i = 0; i < job.rows.size(); ++i) {
          for (int index = 0; index < count; ++index) {
            max_of_run<kCount, kArgmax>(runs[index], windows[i], job.roi.x.size, part,
                                        i * job.pooled_w,
                                        kArgmax ? argmaxes + first * part.y.stride : nullptr);
          }
        }
      });
    });
  }
}

}  // namespace ortops::cpu::ORTOPS_ISA
